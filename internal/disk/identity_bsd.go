//go:build unix && !linux && !darwin

package disk

import "golang.org/x/sys/unix"

// identify uses the time of the last change, which all of these systems keep and none lets a program set.
func identify(path string) (FileID, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return FileID{Number: uint64(stat.Ino), Born: stat.Ctim.Nano()}, err
}
