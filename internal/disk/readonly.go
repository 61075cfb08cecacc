package disk

import (
	"io"
	"os"
	"path/filepath"
)

// ReadOnlyOS is OS for a volume that may be mounted read-only, such as a snapshot. It opens
// files for reading only, and is meant to lie under an Overlay.
type ReadOnlyOS struct{ OS }

// Open implements FS.
func (ReadOnlyOS) Open(path string) (File, error) { return wrapFile(os.Open(path)) }

// Lock implements FS. A directory without the lock's file is in nobody's use.
func (ReadOnlyOS) Lock(dir string) (io.Closer, error) {
	f, err := os.Open(filepath.Join(dir, LockName))
	if IsMissing(err) {
		return io.NopCloser(nil), nil
	} else if err != nil {
		return nil, err
	}
	return hold(f)
}
