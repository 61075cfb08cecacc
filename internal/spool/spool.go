// Package spool keeps on disk what a client has left half sent or unread, when the budget has no
// room for it. Memory that waits for a client would otherwise be lost to all the others.
//
// A file is plain bytes, whose checksums stay in memory. It is never synced and means nothing
// after a restart, so it has no format and a start deletes it.
//
// A Spool is safe for concurrent use. A File belongs to one goroutine at a time.
package spool

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/disk"
)

// Dir is the spool's name in the data directory.
const Dir = "spool"

// blockBytes is how much one checksum covers, and all the memory that a reader needs.
const blockBytes = 16 << 10

// ErrNoRoom says that the disk's free space is needed for the queues.
var ErrNoRoom = errors.New("the disk has no room to spare")

// Spool is a node's directory of such files.
type Spool struct {
	fs           disk.FS
	dataDir, dir string
	keepFree     int64

	lastName atomic.Uint64
	promised atomic.Int64 // Room that files have been given and have yet to fill.
}

// Open deletes what an earlier run has left. The spool leaves keepFree bytes of the disk alone.
func Open(fsys disk.FS, dataDir string, keepFree int64) *Spool {
	s := &Spool{fs: fsys, dataDir: dataDir, dir: filepath.Join(dataDir, Dir), keepFree: keepFree}
	_ = disk.RemoveAll(fsys, s.dir) // What stays is written over, or goes at the next start.
	return s
}

// File is a run of bytes that is first written, then read, and at last removed.
type File struct {
	spool          *Spool
	path           string
	handle         disk.File
	size, promised int64
	checksums      []uint32
}

// Create returns an empty file for which so many bytes of the disk are set aside.
func (s *Spool) Create(room int64) (*File, error) {
	f := &File{spool: s, path: filepath.Join(s.dir, strconv.FormatUint(s.lastName.Add(1), 10))}
	err := f.reserve(room)
	if err != nil {
		return nil, err
	}
	if f.handle, err = s.fs.Create(f.path); disk.IsMissing(err) {
		if err = s.fs.Mkdir(s.dir); err == nil {
			f.handle, err = s.fs.Create(f.path)
		}
	}
	if err != nil {
		s.promised.Add(-f.promised)
		return nil, err
	}
	return f, nil
}

// Save returns a file that holds the parts.
func (s *Spool) Save(parts ...[]byte) (*File, error) {
	f, err := s.Create(0)
	for i := 0; i < len(parts) && err == nil; i++ {
		if err = f.Append(parts[i]); err != nil {
			f.Remove()
		}
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) reserve(bytes int64) error {
	s := f.spool
	promised := s.promised.Add(bytes)
	if free, err := s.fs.FreeSpace(s.dataDir); err == nil && free < uint64(promised+s.keepFree) {
		s.promised.Add(-bytes)
		return ErrNoRoom
	}
	f.promised += bytes
	return nil
}

// Size returns how many bytes have been appended.
func (f *File) Size() int64 { return f.size }

// Append adds bytes. After an error the file is as it was.
func (f *File) Append(data []byte) error {
	size := int64(len(data))
	if size > f.promised {
		if err := f.reserve(size - f.promised); err != nil {
			return err
		}
	}
	if _, err := f.handle.WriteAt(data, f.size); err != nil {
		return err
	}
	f.promised -= size
	f.spool.promised.Add(-size)
	for len(data) > 0 {
		if f.size%blockBytes == 0 {
			f.checksums = append(f.checksums, 0)
		}
		n, last := min(int64(len(data)), blockBytes-f.size%blockBytes), &f.checksums[len(f.checksums)-1]
		*last, f.size, data = crc32.Update(*last, crc32.IEEETable, data[:n]), f.size+n, data[n:]
	}
	return nil
}

// Open returns a reader from the start. It yields no byte whose block fails its checksum.
func (f *File) Open() io.Reader { return bufio.NewReaderSize(&blockReader{file: f}, blockBytes) }

// blockReader needs room for at least one block at each call.
type blockReader struct {
	file   *File
	offset int64
}

func (r *blockReader) Read(into []byte) (int, error) {
	f := r.file
	if r.offset == f.size {
		return 0, io.EOF
	}
	into = into[:min(int64(len(into)-len(into)%blockBytes), f.size-r.offset)]
	if n, err := f.handle.ReadAt(into, r.offset); n < len(into) {
		return 0, disk.Corrupt(f.path, "it cannot be read back: %v", err)
	}
	for at := 0; at < len(into); at += blockBytes {
		if crc32.ChecksumIEEE(into[at:min(at+blockBytes, len(into))]) != f.checksums[(r.offset+int64(at))/blockBytes] {
			return 0, disk.Corrupt(f.path, "the block at byte %d fails its checksum", r.offset+int64(at))
		}
	}
	r.offset += int64(len(into))
	return len(into), nil
}

// WriteTo copies the file to w, with one block in memory however long w takes.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	// The wrapper hides a socket's ReadFrom, which would bring a larger buffer of its own.
	return io.CopyBuffer(struct{ io.Writer }{w}, &blockReader{file: f}, make([]byte, blockBytes))
}

// Remove deletes the file.
func (f *File) Remove() {
	f.spool.promised.Add(-f.promised)
	_ = f.handle.Close()          // Nobody will read what this may have lost.
	_ = f.spool.fs.Remove(f.path) // The next start tries again.
}
