package snapfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

// PieceBytes is the unit in which a state is checked and copied. Nodes must agree on it.
const PieceBytes = 1 << 20

// Checksums returns the checksum of each piece of a state.
func Checksums(state []byte) []uint32 {
	var s Snapshot
	s.extend(state)
	return s.Checksums
}

// head returns what the file holds in front of the state.
func (s Snapshot) head() []byte {
	return append(headerFormat().Encode(s.Number, s.Index, uint64(len(s.Description))), s.Description...)
}

// begin makes the size and the checksums those of a file that has no state yet.
func (s *Snapshot) begin() {
	s.StateBytes, s.Checksums, s.checksum = 0, nil, block.Checksum(0, s.head())
}

// extend accounts for more of the state.
func (s *Snapshot) extend(p []byte) {
	s.checksum = block.Checksum(s.checksum, p)
	for len(p) > 0 {
		used := int(s.StateBytes % PieceBytes)
		if used == 0 {
			s.Checksums = append(s.Checksums, 0)
		}
		n, sum := min(len(p), PieceBytes-used), &s.Checksums[len(s.Checksums)-1]
		*sum = block.Checksum(*sum, p[:n])
		s.StateBytes, p = s.StateBytes+int64(n), p[n:]
	}
}

func (s Snapshot) pieceBytes(n int) int {
	return int(min(s.StateBytes-int64(n)*PieceBytes, PieceBytes))
}

func (s Snapshot) isPiece(n int, piece []byte) bool {
	return n < len(s.Checksums) && len(piece) == s.pieceBytes(n) && block.Checksum(0, piece) == s.Checksums[n]
}

// readAt fills p. A file that is too short for that is damaged.
func (s Snapshot) readAt(file disk.File, p []byte, offset int64) error {
	switch n, err := file.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return disk.Corrupt(s.Path, "it ends at byte %d", offset+int64(n))
	default:
		return err
	}
}

// readPiece reads and checks a piece, into the buffer if that is large enough.
func (s Snapshot) readPiece(file disk.File, n int, buffer []byte) ([]byte, error) {
	if n < 0 || n >= len(s.Checksums) {
		return nil, fmt.Errorf("%s has no piece %d", s.Path, n)
	}
	if cap(buffer) < s.pieceBytes(n) {
		buffer = make([]byte, s.pieceBytes(n))
	}
	piece, offset := buffer[:s.pieceBytes(n)], s.stateAt()+int64(n)*PieceBytes
	if err := s.readAt(file, piece, offset); err != nil {
		return nil, err
	}
	if !s.isPiece(n, piece) {
		return nil, disk.Corrupt(s.Path, "the piece at byte %d fails its checksum", offset)
	}
	return piece, nil
}

// Reader reads a snapshot's state, and gives out no byte before its piece has been checked. It
// goes on working when a newer snapshot replaces the file. One goroutine at a time uses it.
type Reader struct {
	Snapshot
	file          disk.File
	next          int
	piece, unread []byte
	err           error
}

// newReader takes over the file, and checks it as far as the end of the first piece.
func newReader(s Snapshot, file disk.File) (*Reader, error) {
	r, head := &Reader{Snapshot: s, file: file}, make([]byte, s.stateAt())
	if r.err = s.readAt(file, head, 0); r.err == nil && !bytes.Equal(head, s.head()) {
		r.err = disk.Corrupt(s.Path, "its header has changed")
	}
	if r.fill(); r.err != nil {
		return nil, r.Close()
	}
	return r, nil
}

func (r *Reader) fill() {
	if r.err == nil && len(r.unread) == 0 && r.next < len(r.Checksums) {
		r.piece, r.err = r.readPiece(r.file, r.next, r.piece)
		r.unread = r.piece
		r.next++
	}
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.fill(); r.err != nil {
		return 0, r.err
	} else if len(r.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Piece returns any piece in new memory. It does not affect Read.
func (r *Reader) Piece(n int) ([]byte, error) { return r.readPiece(r.file, n, nil) }

// Close repeats the failure of a Read, which a decoder may have taken for the end of its input.
func (r *Reader) Close() error { return errors.Join(r.err, r.file.Close()) }
