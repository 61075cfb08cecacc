// Package boltcheck finds the one kind of damage that bbolt hides.
//
// A bbolt file begins with two meta pages, which its transactions write in turn.
// If one fails its checksum, bbolt takes that for a torn write and goes on from
// the other, which may undo a transaction that was reported durable. But all of
// a meta page's content lies in one sector, and a sector is never torn, so a bad
// one is always damage. Which of the two was the newer cannot be known.
package boltcheck

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"

	"github.com/warrenmq/warren/internal/disk"
)

// A meta page, in the machine's byte order:
//
//	| page header, 16 | magic, 4 | version, 4 | page size, 4 | other fields, 44 | FNV-1a from the magic on, 8 |
const (
	magicAt    = 16
	pageSizeAt = 24
	checksumAt = 72
	metaBytes  = 80
)

// Verify checks both meta pages of the database at path. Call it before opening
// the database, whose next transaction would overwrite the evidence.
func Verify(path string) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var offset int64
	for page := range 2 {
		var meta [metaBytes]byte
		if _, err := file.ReadAt(meta[:], offset); errors.Is(err, io.EOF) {
			return disk.Corrupt(path, "it ends before meta page %d", page)
		} else if err != nil {
			return err
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[magicAt:checksumAt]) // It never fails.
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[checksumAt:]) {
			return disk.Corrupt(path, "meta page %d fails its checksum", page)
		}
		offset = int64(binary.NativeEndian.Uint32(meta[pageSizeAt:]))
	}
	return nil
}
