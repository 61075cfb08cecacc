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

// AppendBatch appends an entry that holds the messages, compressed. Only clients
// make such entries.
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
		err = fmt.Errorf("unknown compression %d", codec)
	}
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
