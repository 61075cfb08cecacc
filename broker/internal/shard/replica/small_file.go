package replica

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// A replica keeps some small files of its own beside its lanes, from feature.Safekeeping on.
//
//	version | fields | CRC-32C
const smallFileVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (r *Replica) writeSmallFile(name string, code func(*codec.Coder)) error {
	data := append(codec.AppendUint(nil, smallFileVersion), codec.Encode(code)...)
	data = binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
	return disk.WriteFile(r.set.options.FS, filepath.Join(r.dir, name), data)
}

// readSmallFile does not call code if there is no such file.
func (r *Replica) readSmallFile(name string, code func(*codec.Coder)) error {
	path := filepath.Join(r.dir, name)
	data, err := disk.ReadFile(r.set.options.FS, path)
	if disk.IsMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	body := len(data) - 4
	if body < 0 || binary.LittleEndian.Uint32(data[body:]) != crc32.Checksum(data[:body], castagnoli) {
		return disk.Corrupt(path, "checksum mismatch")
	}
	c := codec.Decoder(data[:body])
	if c.In.Version("the file", smallFileVersion); !c.Failed() {
		code(c)
	}
	if c.Failed() {
		return fmt.Errorf("%s: %w", path, c.In.Err())
	}
	return nil
}
