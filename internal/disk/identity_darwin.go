package disk

import "golang.org/x/sys/unix"

// identify relies on the inode number, which APFS never uses again. Copying can keep the time of birth.
func identify(path string) (FileID, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return FileID{Number: stat.Ino, Born: stat.Btim.Nano()}, err
}
