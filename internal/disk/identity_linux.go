package disk

import (
	"time"

	"golang.org/x/sys/unix"
)

// identify falls back on the time of the last change where the time of birth is not kept. A
// change of the file's owner or mode then makes it look like a copy.
func identify(path string) (FileID, error) {
	var extended unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &extended)
	if born := extended.Btime; err == nil && extended.Mask&unix.STATX_BTIME != 0 && born.Sec != 0 {
		return FileID{Number: extended.Ino, Born: time.Unix(born.Sec, int64(born.Nsec)).UnixNano()}, nil
	}
	var stat unix.Stat_t
	err = unix.Stat(path, &stat)
	return FileID{Number: stat.Ino, Born: stat.Ctim.Nano()}, err
}
