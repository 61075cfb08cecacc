package streamentry

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a batch's compression. Snappy and LZ4 use their framed formats.
type Codec uint8

// The codecs. The protocol leaves 5 to 7 to applications.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// MaxExpanded is the most that a batch is expanded to.
const MaxExpanded = 32 << 20

// Footprint returns the most memory that the result of Expand takes, for a batch that claims
// so many records and bytes.
func Footprint(records int, size int64) int64 {
	const sliceHeader = 24
	if size > MaxExpanded {
		return 0
	}
	return size + 1 + sliceHeader*int64(records)
}

// NeedsLargeWindow reports whether the codec's decoder may take megabytes of its own, however
// small the batch: up to MaxExpanded for zstd, and 16 MiB for LZ4.
func (c Codec) NeedsLargeWindow() bool { return c == LZ4 || c == Zstd }

// Expand returns the messages of a batch, in memory of their own. With an error
// it returns those before the fault.
func (e Entry) Expand() (messages [][]byte, err error) {
	rest, err := e.decompress()
	if err != nil {
		return nil, err
	}
	messages = make([][]byte, 0, min(e.Records(), len(rest)/messageHeader))
	for range e.Records() {
		var inner Entry
		var ok bool
		if inner, rest, ok = Cut(rest); !ok || inner.Batch() {
			return messages, errors.New("the batch holds fewer messages than it claims")
		}
		messages = append(messages, inner.Message())
	}
	return messages, nil
}

func (e Entry) decompress() ([]byte, error) {
	if e.Size() > MaxExpanded {
		return nil, fmt.Errorf("the batch expands to %d bytes, above the limit of %d", e.Size(), MaxExpanded)
	}
	var expanded []byte
	r, err := decompressor(e.Codec(), bytes.NewReader(e[batchHeader:]))
	if err == nil {
		expanded, err = readUpTo(r, int(e.Size())+1)
	}
	if err != nil {
		return nil, fmt.Errorf("the batch cannot be decompressed: %w", err)
	}
	if int64(len(expanded)) > e.Size() {
		return nil, fmt.Errorf("the batch expands past the %d bytes that it claims", e.Size())
	}
	return expanded, nil
}

// readUpTo takes memory in proportion to what comes out, never to a limit that a header only
// claims. Its buffer grows eightfold and ends on the limit, so it leaves little garbage.
func readUpTo(r io.Reader, limit int) ([]byte, error) {
	const firstBuffer, step = 256 << 10, 3
	shift := 0
	for limit>>shift > firstBuffer {
		shift += step
	}
	b := make([]byte, 0, limit>>shift)
	for len(b) < limit {
		if len(b) == cap(b) {
			shift -= step
			b = append(make([]byte, 0, limit>>shift), b...)
		}
		n, err := r.Read(b[len(b):cap(b)])
		if b = b[:len(b)+n]; err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return b, nil
}

// decompressor returns a reader that starts no goroutine, so it needs no closing.
func decompressor(codec Codec, r io.Reader) (io.Reader, error) {
	switch codec {
	case None:
		return r, nil
	case Gzip:
		return gzip.NewReader(r)
	case Snappy:
		return snappy.NewReader(r), nil
	case LZ4:
		return lz4.NewReader(r), nil
	case Zstd:
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(MaxExpanded))
	default:
		return nil, fmt.Errorf("unknown compression %d", codec)
	}
}
