// Package block codes the small fixed records that head and tie together the
// files of a log or snapshot store. A block fills one sector, which a disk
// writes whole or not at all, so it can be replaced in place.
//
//	0       8         12                      508       512
//	| magic | version | fields, 8 bytes each... | CRC-32C |
//
// Integers are little-endian. Later versions keep the magic, version and
// checksum where they are, so that a newer file is told from a damaged one.
package block

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	// Bytes is the size of a block.
	Bytes = 512

	versionAt  = 8
	fieldsAt   = 12
	checksumAt = Bytes - 4
)

// Checksum continues a CRC-32C over data.
func Checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

// Format is a kind of block.
type Format struct {
	Magic   string // Eight bytes.
	Version uint32
}

// Encode returns a block that holds the fields.
func (f Format) Encode(fields ...uint64) []byte {
	b := make([]byte, Bytes)
	copy(b, f.Magic)
	binary.LittleEndian.PutUint32(b[versionAt:], f.Version)
	for i, field := range fields {
		binary.LittleEndian.PutUint64(b[fieldsAt+8*i:], field)
	}
	binary.LittleEndian.PutUint32(b[checksumAt:], Checksum(0, b[:checksumAt]))
	return b
}

// Read decodes the block at offset in the file at path.
func (f Format) Read(file io.ReaderAt, path string, offset int64, fields ...*uint64) error {
	b := make([]byte, Bytes)
	if n, err := file.ReadAt(b, offset); n < Bytes {
		if errors.Is(err, io.EOF) {
			return disk.Corrupt(path, "it ends inside its header")
		}
		return err
	}
	if binary.LittleEndian.Uint32(b[checksumAt:]) != Checksum(0, b[:checksumAt]) {
		return disk.Corrupt(path, "its header fails its checksum")
	}
	version := binary.LittleEndian.Uint32(b[versionAt:])
	if string(b[:versionAt]) != f.Magic || version == 0 {
		return disk.Corrupt(path, "it is another kind of file")
	}
	if version > f.Version {
		return &codec.NewerError{What: path, Found: uint64(version), Know: uint64(f.Version)}
	}
	for i, field := range fields {
		*field = binary.LittleEndian.Uint64(b[fieldsAt+8*i:])
	}
	return nil
}
