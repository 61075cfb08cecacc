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

// Expand returns the messages of a batch, in memory of their own. With an error
// it returns those before the fault.
func (e Entry) Expand() (messages [][]byte, err error) {
	rest, err := e.decompress()
	if err != nil {
		return nil, err
	}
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
	// Memory grows with what comes out, never with what the header claims.
	var expanded []byte
	r, err := decompressor(e.Codec(), bytes.NewReader(e[batchHeader:]))
	if err == nil {
		expanded, err = io.ReadAll(io.LimitReader(r, e.Size()+1))
	}
	if err != nil {
		return nil, fmt.Errorf("the batch cannot be decompressed: %w", err)
	}
	if int64(len(expanded)) > e.Size() {
		return nil, fmt.Errorf("the batch expands past the %d bytes that it claims", e.Size())
	}
	return expanded, nil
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
