package streamentry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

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
const MaxExpanded = 64 << 20

// keptBuffer is the largest buffer that an Opener holds between calls.
const keptBuffer = 1 << 20

// AppendBatch appends an entry that holds the messages, compressed.
func AppendBatch(b []byte, codec Codec, messages ...[]byte) ([]byte, error) {
	var expanded []byte
	for _, m := range messages {
		expanded = AppendMessage(expanded, m)
	}
	if len(messages) > math.MaxUint16 || len(expanded) > MaxExpanded {
		return b, fmt.Errorf("a batch holds at most %d messages and %d bytes", math.MaxUint16, MaxExpanded)
	}
	data, err := compress(codec, expanded)
	if err != nil {
		return b, err
	}
	b = binary.BigEndian.AppendUint16(append(b, batchFlag|byte(codec)<<4), uint16(len(messages)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(expanded)))
	return append(binary.BigEndian.AppendUint32(b, uint32(len(data))), data...), nil
}

func compress(codec Codec, data []byte) (_ []byte, err error) {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case None:
		return data, nil
	case Gzip:
		w = gzip.NewWriter(&out)
	case Snappy:
		w = snappy.NewBufferedWriter(&out)
	case LZ4:
		w = lz4.NewWriter(&out)
	case Zstd:
		w, err = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	default:
		err = unknownCodec(codec)
	}
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func unknownCodec(codec Codec) error { return fmt.Errorf("unknown compression %d", codec) }

// Opener takes entries apart, and keeps its decompressors for the next one. They
// start no goroutine, so it needs no closing. The zero value is ready, for one
// goroutine at a time.
type Opener struct {
	source   bytes.Reader
	expanded bytes.Buffer
	gzip     *gzip.Reader
	snappy   *snappy.Reader
	lz4      *lz4.Reader
	zstd     *zstd.Decoder
}

// Each calls visit once for each of the entry's records, until visit returns
// false, and reports whether it got to the end. A record that cannot be read
// comes as nil and the reason. A message is valid only during its call.
func (o *Opener) Each(e Entry, visit func(message []byte, err error) bool) bool {
	if !e.Batch() {
		return visit(e[messageHeader:], nil)
	}
	defer o.trim()
	rest, err := o.expand(e)
	for range e.Records() {
		var message []byte
		if err == nil {
			message, rest, err = cutMessage(rest)
		}
		if !visit(message, err) {
			return false
		}
	}
	return true
}

func cutMessage(b []byte) (message, rest []byte, err error) {
	e, rest, ok := Cut(b)
	if !ok || e.Batch() {
		return nil, nil, errors.New("the batch holds fewer messages than it claims")
	}
	return e[messageHeader:], rest, nil
}

func (o *Opener) trim() {
	o.source.Reset(nil)
	if o.expanded.Cap() > keptBuffer {
		*o = Opener{}
	}
}

func (o *Opener) expand(e Entry) ([]byte, error) {
	if e.Codec() == None {
		return e[batchHeader:], nil
	}
	if e.Size() > MaxExpanded {
		return nil, fmt.Errorf("the batch expands to %d bytes, above the limit of %d", e.Size(), MaxExpanded)
	}
	o.source.Reset(e[batchHeader:])
	o.expanded.Reset()
	// The buffer grows with what comes out, never with what the header claims.
	r, err := o.decompressor(e.Codec())
	if err == nil {
		_, err = o.expanded.ReadFrom(io.LimitReader(r, e.Size()+1))
	}
	if err != nil {
		o.lz4 = nil // It is not sound after a failure.
		return nil, fmt.Errorf("the batch cannot be decompressed: %w", err)
	}
	if int64(o.expanded.Len()) > e.Size() {
		return nil, fmt.Errorf("the batch expands past the %d bytes that it claims", e.Size())
	}
	return o.expanded.Bytes(), nil
}

func (o *Opener) decompressor(codec Codec) (_ io.Reader, err error) {
	switch codec {
	case Gzip:
		if o.gzip == nil {
			o.gzip = new(gzip.Reader)
		}
		return o.gzip, o.gzip.Reset(&o.source)
	case Snappy:
		if o.snappy == nil {
			o.snappy = snappy.NewReader(nil)
		}
		o.snappy.Reset(&o.source)
		return o.snappy, nil
	case LZ4:
		if o.lz4 == nil {
			o.lz4 = lz4.NewReader(nil)
		}
		o.lz4.Reset(&o.source)
		return o.lz4, nil
	case Zstd:
		if o.zstd == nil {
			o.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
				zstd.WithDecoderMaxMemory(MaxExpanded))
			if err != nil {
				return nil, err
			}
		}
		return o.zstd, o.zstd.Reset(&o.source)
	default:
		return nil, unknownCodec(codec)
	}
}
