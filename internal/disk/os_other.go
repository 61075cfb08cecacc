//go:build !linux

package disk

// Sync comes from os.File, which flushes the drive's cache on macOS and Windows.

func (f osFile) Preallocate(size int64) error { return f.extend(size) }

func (f osFile) WriteParts(parts [][]byte, offset int64) error {
	return FinishParts(f, parts, offset, 0)
}

func (osFile) StartWriteBack() {}
