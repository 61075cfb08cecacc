// Package subentry reads the entries of RabbitMQ's stream protocol. Integers are
// big-endian, and the first bit tells the two forms apart.
//
//	single: | 0 | size u31 | message |
//	batch:  | 1 | codec u3 | 0 u4 | records u16 | raw size u32 | size u32 | data |
//
// A batch's data, once decompressed, is a u32 size and a message for each record.
package subentry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxExpanded bounds the size of a batch after decompression.
const MaxExpanded = 32 << 20

const (
	singleHeader = 4
	batchHeader  = 11
	batchFlag    = 0x80
)

// The codecs.
const (
	none = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

var errMalformed = errors.New("malformed sub-entry batch")

// Measure returns the size of the entry that b starts with, and how many messages it
// says it has. Both are 0 if b does not hold all of it.
func Measure(b []byte) (size, records int) {
	var length uint64
	switch {
	case len(b) >= singleHeader && b[0]&batchFlag == 0:
		length, records = singleHeader+uint64(binary.BigEndian.Uint32(b)), 1
	case len(b) >= batchHeader:
		length, records = batchHeader+uint64(binary.BigEndian.Uint32(b[7:])), int(binary.BigEndian.Uint16(b[1:]))
	}
	if length > uint64(len(b)) {
		return 0, 0
	}
	return int(length), records
}

// Single returns the message of a whole entry, unless that is a batch.
func Single(entry []byte) ([]byte, bool) {
	return entry[singleHeader:], entry[0]&batchFlag == 0
}

// Expand returns the messages of a whole batch, in memory of their own. With an error
// it returns those before the fault.
func Expand(entry []byte) (messages [][]byte, err error) {
	data, err := decompress(entry[0]>>4&7, entry[batchHeader:])
	if err != nil {
		return nil, err
	}
	for range binary.BigEndian.Uint16(entry[1:]) {
		size, records := Measure(data)
		if records == 0 || data[0]&batchFlag != 0 {
			return messages, errMalformed
		}
		messages, data = append(messages, data[singleHeader:size:size]), data[size:]
	}
	return messages, nil
}

// decompress ignores the raw size that a batch claims: memory grows with real output.
func decompress(codec byte, data []byte) ([]byte, error) {
	var in io.Reader = bytes.NewReader(data)
	switch codec {
	case none:
		return bytes.Clone(data), nil
	case gzipCodec:
		reader, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = reader
	case snappyCodec:
		in = s2.NewReader(in, s2.ReaderMaxBlockSize(64<<10))
	case lz4Codec:
		in = lz4.NewReader(in)
	case zstdCodec:
		reader, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxExpanded))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		in = reader
	default:
		return nil, fmt.Errorf("unknown compression %d", codec)
	}
	raw, err := io.ReadAll(io.LimitReader(in, MaxExpanded+1))
	if err == nil && len(raw) > MaxExpanded {
		return nil, fmt.Errorf("a sub-entry batch expands to more than %d bytes", MaxExpanded)
	}
	return raw, err
}
