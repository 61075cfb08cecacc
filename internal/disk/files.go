package disk

import (
	"errors"
	"io"
	"path/filepath"
)

// TempSuffix ends the name of a file that is still being written. One found at
// start-up was left by a crash, and can be removed.
const TempSuffix = ".tmp"

// WriteFile replaces the file at path durably and atomically: after a crash it
// holds either what it held before or all of data.
func WriteFile(fsys FS, path string, data []byte) error {
	temp := path + TempSuffix
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		_ = fsys.Remove(temp) // A leftover is harmless: the next write reuses it.
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// ReadFile returns the whole of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // Nothing was written.
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// RemoveAll deletes a directory and all that is in it, if it exists. The
// removal is durable once the caller has synced the parent.
func RemoveAll(fsys FS, dir string) error {
	entries, err := fsys.List(dir)
	if IsMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if entry.IsDir {
			err = RemoveAll(fsys, path)
		} else {
			err = fsys.Remove(path)
		}
		if err != nil && !IsMissing(err) {
			return err
		}
	}
	return fsys.Remove(dir)
}

// FinishParts does the work of File.WriteParts with one write for each part, and skips
// the bytes that are written already.
func FinishParts(f io.WriterAt, parts [][]byte, offset int64, written int) error {
	for _, part := range parts {
		done := min(written, len(part))
		written -= done
		if done < len(part) {
			if _, err := f.WriteAt(part[done:], offset+int64(done)); err != nil {
				return err
			}
		}
		offset += int64(len(part))
	}
	return nil
}
