package peer

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// Inside TLS, each direction is a hello frame and then any other frames:
//
//	| payload length u32 | kind u8 | service u8 | call id u64 | payload |
//
// Integers are big-endian. The hello's version covers all that follows it.
const (
	headerBytes     = 14
	protocolVersion = 1
	maxHelloBytes   = 4 << 10
	// readStep is how much is allocated on the word of a header alone. It is above a message
	// of the usual largest size, which would otherwise be copied as its buffer grows.
	readStep = 17 << 20
)

type kind uint8

const (
	kindHello kind = iota + 1
	kindPing
	kindCluster // The sender has learnt its cluster's identity, the payload.
	kindMessage
	kindCall
	kindAnswer
	kindFailure // The payload is the error's text.
	kindNoService
)

func (k kind) answers() bool { return k == kindAnswer || k == kindFailure || k == kindNoService }

type frame struct {
	kind    kind
	service Service
	call    uint64
	payload []byte
}

func appendHeader(b []byte, f frame, size int) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(size))
	b = append(b, byte(f.kind), byte(f.service))
	return binary.BigEndian.AppendUint64(b, f.call)
}

type frameReader struct {
	from   io.Reader
	header [headerBytes]byte
}

// next reads a frame into fresh memory.
func (r *frameReader) next(limit int) (frame, error) {
	if _, err := io.ReadFull(r.from, r.header[:]); err != nil {
		return frame{}, err
	}
	claimed := binary.BigEndian.Uint32(r.header[:])
	f := frame{kind: kind(r.header[4]), service: Service(r.header[5]), call: binary.BigEndian.Uint64(r.header[6:])}
	if f.kind < kindHello || f.kind > kindNoService {
		return frame{}, fmt.Errorf("unknown peer frame kind %d", f.kind)
	}
	if int64(claimed) > int64(limit) {
		return frame{}, fmt.Errorf("peer frame of %d bytes is over the limit of %d", claimed, limit)
	}
	size := int(claimed)
	f.payload = make([]byte, min(size, readStep))
	for have := 0; ; {
		if _, err := io.ReadFull(r.from, f.payload[have:]); err != nil {
			return frame{}, err
		}
		if have = len(f.payload); have == size {
			return f, nil
		}
		more := min(size-have, 3*have)
		f.payload = slices.Grow(f.payload, more)[:have+more]
	}
}

// hello is the first frame from each side. The dialler speaks first.
//
//	| version | class | name | cluster | advertised address | name dialled | feature level |
//
// A reader ignores what follows the fields that it knows. The first release sends no level.
type hello struct {
	// version is 0, for protocolVersion, except in the answer to a node that is too old.
	version                           uint64
	level                             feature.Level // The newest that the sender supports.
	class                             Class
	name, cluster, advertise, dialled string
}

func (h hello) encode() []byte {
	b := append(codec.AppendUint(nil, max(h.version, protocolVersion)), byte(h.class))
	for _, text := range []string{h.name, h.cluster, h.advertise, h.dialled} {
		b = codec.AppendBytes(b, text)
	}
	return codec.AppendUint(b, uint64(h.level))
}

func decodeHello(f frame) (hello, error) {
	r := codec.NewReader(f.payload)
	r.Version("the peer's hello", protocolVersion)
	h := hello{class: Class(r.Byte()), name: r.Text(), cluster: r.Text(), advertise: r.Text(), dialled: r.Text()}
	if h.level = feature.First; r.Len() > 0 {
		h.level = max(feature.Level(r.Uint()), feature.First)
	}
	if f.kind != kindHello || h.class >= classCount || h.name == "" || len(h.name) > maxNameBytes {
		r.Fail(fmt.Errorf("the peer's hello: %w", codec.ErrMalformed))
	}
	return h, r.Err()
}
