//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/warrenmq/warren/internal/codec"
)

// block.go and pointers.go in queue/internal/lane have the formats.
const (
	blockHeaderBytes, blockVersionAt, blockSizeAt = 48, 4, 40
	pointerBlockVersion                           = 2
)

// damageBlock changes two bytes of the block that has a message in a stopped node's lane files,
// and returns the messages that share it. It spares adopted segments, which the log may still use.
func (n *node) damageBlock(w *workload, id int) (affected []int) {
	r := n.round
	n.damaged.Store(true)
	n.disk = nil
	r.must(filepath.WalkDir(n.dir(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".lane" {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		segment, _ := os.ReadFile(strings.TrimSuffix(path, ".lane") + ".adopted") // Most have none.
		for rest := content; len(rest) >= blockHeaderBytes; {
			block := rest[:min(len(rest), blockHeaderBytes+int(binary.LittleEndian.Uint32(rest[blockSizeAt:])))]
			rest = rest[len(block):]
			records, pointers := block, block[blockVersionAt] == pointerBlockVersion
			if pointers {
				records = followPointers(block, segment)
			}
			at := bytes.Index(records, w.body(id))
			if at < 0 {
				continue
			}
			for other := range storedCount {
				if bytes.Contains(records, w.body(other)) {
					affected = append(affected, other)
				}
			}
			r.note("damage message %d in %s, whose block holds %v", id, path, affected)
			if at += storedBytes / 2; pointers {
				at = blockHeaderBytes
			}
			block[at]++
			block[at+1]++
			return os.WriteFile(path, content, 0o600)
		}
		return nil
	}))
	if len(affected) == 0 {
		r.must(fmt.Errorf("no lane file of %s holds message %d of %s", n, id, w.name))
	}
	return affected
}

// followPointers returns the records that a pointer block stands for, as far as it is sound.
func followPointers(block, segment []byte) (records []byte) {
	in := codec.NewReader(block[blockHeaderBytes:])
	in.Uint() // The size.
	in.Uint() // The checksum.
	for in.Len() > 0 && in.Err() == nil {
		own, skip, take := in.Bytes(), in.Uint(), in.Uint()
		if left := uint64(len(segment)); skip > left || take > left-skip {
			break
		}
		records, segment = append(append(records, own...), segment[skip:skip+take]...), segment[skip+take:]
	}
	return records
}
