package backupfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/format"
)

// ErrUnusable is in every error that is the file's fault.
var ErrUnusable = errors.New("the backup cannot be used")

func unusable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnusable, fmt.Sprintf(format, args...))
}

// Summary describes a backup, as far as it has been read.
type Summary struct {
	Taken           time.Time
	Messages, Bytes int64
}

// Reader reads a backup, and checks each frame before it returns any of it.
type Reader struct {
	Summary
	Definitions []byte

	in      *bufio.Reader
	sum     checksum
	payload bytes.Buffer
	queue   *Queue
}

// NewReader reads up to the end of the definitions.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in)}
	head := make([]byte, len(magic)+4)
	err := r.fill(head)
	if seen := min(int(r.Bytes), len(magic)); string(head[:seen]) != magic[:seen] {
		return nil, unusable("it is not a file that `warren backup` wrote")
	} else if err != nil {
		return nil, err
	}
	if v := binary.LittleEndian.Uint32(head[len(magic):]); v != version {
		return nil, unusable("it has format %d, and this Warren reads format %d", v, version)
	}
	r.sum.add(head)
	kind, payload, err := r.frame()
	if err != nil {
		return nil, err
	}
	fields := codec.NewReader(payload)
	r.Taken, r.Definitions = time.UnixMilli(fields.Int()), bytes.Clone(fields.Rest())
	if kind != kindDefinitions || fields.Err() != nil {
		return nil, unusable("it does not start with definitions")
	}
	return r, nil
}

func (r *Reader) fill(b []byte) error {
	n, err := io.ReadFull(r.in, b)
	return r.consumed(int64(n), err)
}

func (r *Reader) consumed(n int64, err error) error {
	if r.Bytes += n; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return unusable("it is truncated, after %d bytes", r.Bytes)
	}
	return err
}

func (r *Reader) frame() (kind byte, payload []byte, err error) {
	start, head, stored := r.Bytes, make([]byte, frameHeaderSize), make([]byte, 4)
	if err := r.fill(head); err != nil {
		return 0, nil, err
	}
	length := binary.LittleEndian.Uint32(head[1:])
	if length > maxFrame {
		return 0, nil, unusable("it is damaged: the frame at byte %d claims %d bytes", start, length)
	}
	r.payload.Reset() // It grows with what is really there, not with what is claimed.
	if err := r.consumed(io.CopyN(&r.payload, r.in, int64(length))); err != nil {
		return 0, nil, err
	}
	if err := r.fill(stored); err != nil {
		return 0, nil, err
	}
	r.sum.add(head)
	if r.sum.add(r.payload.Bytes()); uint32(r.sum) != binary.LittleEndian.Uint32(stored) {
		return 0, nil, unusable("it is damaged: the frame at byte %d fails its checksum", start)
	}
	return head[0], r.payload.Bytes(), nil
}

// Next returns a queue and an export batch of it, which is valid until the next call.
// Each mention of a queue comes first without a batch.
func (r *Reader) Next() (Queue, []byte, error) {
	start := r.Bytes
	kind, payload, err := r.frame()
	if err != nil {
		return Queue{}, nil, err
	}
	fields := codec.NewReader(payload)
	switch {
	case kind == kindQueue:
		r.queue = &Queue{fields.Text(), fields.Text(), fields.Bool(), fields.Bool()}
		if err = fields.Err(); err == nil {
			return *r.queue, nil, nil
		}
	case kind == kindExportBatch && r.queue != nil:
		var count int64
		if count, err = format.CheckExportBatch(payload); err == nil {
			r.Messages += count
			return *r.queue, payload, nil
		}
	case kind == kindFailure:
		return Queue{}, nil, unusable("the broker could not finish it: %.1000s", payload)
	case kind == kindEnd && fields.Int() == r.Messages && fields.Err() == nil:
		if _, err := r.in.ReadByte(); err != nil {
			return Queue{}, nil, err
		}
		return Queue{}, nil, unusable("something follows its end, at byte %d", r.Bytes)
	default:
		err = codec.ErrMalformed
	}
	return Queue{}, nil, unusable("the frame at byte %d: %v", start, err)
}

// Verify reads a whole backup. progress, unless nil, is told of each step.
func Verify(in io.Reader, progress func(Summary)) (Summary, error) {
	r, err := NewReader(in)
	if err != nil {
		return Summary{}, err
	}
	for {
		if _, _, err := r.Next(); errors.Is(err, io.EOF) {
			return r.Summary, nil
		} else if err != nil {
			return r.Summary, err
		} else if progress != nil {
			progress(r.Summary)
		}
	}
}
