package disk

import (
	"os"

	"golang.org/x/sys/windows"
)

// identify relies on the file's index, part of which counts how often NTFS has used its record.
func identify(path string) (FileID, error) {
	f, err := os.Open(path)
	if err != nil {
		return FileID{}, err
	}
	defer func() { _ = f.Close() }() // Nothing was written.
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info)
	return FileID{Number: uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow), Born: info.CreationTime.Nanoseconds()}, err
}
