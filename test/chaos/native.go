//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"

	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/test/chaos/ledger"
)

// dataSection starts an AMQP 1.0 message that has only a body. Its size follows.
const dataSection = "\x00\x53\x75\xb0"

// nativeStream is written through the stream protocol, and read through both.
func nativeStream() *workload { return publishedNatively(stream("native")) }

// nativeGroup has a consumer group share out the messages of batches.
func nativeGroup() *workload { return publishedNatively(streamGroup("native-group")) }

func publishedNatively(w *workload) *workload {
	w.native, w.visit = true, (*publisher).publishNatively
	return w
}

// nativeEntry is one message or a batch, under the publishing id that its first message has.
type nativeEntry struct {
	messages []outgoing
	encoded  []byte
}

// publishNatively has a reference, and sends all that was not confirmed again: there must be one copy.
func (p *publisher) publishNatively(v *visit) error {
	if p.channel == 0 {
		p.channel = p.ledger.OpenChannel()
	}
	if err := v.native.call(request(streamwire.KeyDeclarePublisher).U8(0).Text(fmt.Sprint("publisher-", p.channel)).Text(p.key)); err != nil {
		return err
	}
	for bursts, sent := v.node.round.newPacer(), 0; ; {
		if err := publishEntries(v.native, p.entries[sent:]); err != nil {
			return err
		}
		sent = len(p.entries)
		select {
		case <-v.ctx.Done():
			return nil
		case <-bursts.stirred:
			bursts.hurry()
		case <-bursts.C:
			if bursts.rewind(); len(p.entries) < confirmWindow {
				p.entries = append(p.entries, p.nextEntry())
			}
		case f, open := <-v.native.frames:
			if !open {
				return v.native.failure
			} else if f.key != streamwire.KeyPublishConfirm {
				return fmt.Errorf("a publisher got command %d", f.key)
			}
			f.U8()
			for range f.Count(8) {
				id := int(f.U64())
				i := slices.IndexFunc(p.entries, func(e nativeEntry) bool { return e.messages[0].id == id })
				if i < 0 {
					v.node.round.complain("%s confirmed publishing id %d of %s, which was not outstanding", v.node, id, p.name)
					continue
				}
				for _, m := range p.entries[i].messages {
					p.confirm(v, m)
				}
				p.entries, sent = slices.Delete(p.entries, i, i+1), sent-1
			}
		}
	}
}

func publishEntries(c *nativeConn, entries []nativeEntry) error {
	for _, e := range entries {
		if err := c.send(append(streamwire.NewFrame(streamwire.KeyPublish).U8(0).Count(1).U64(uint64(e.messages[0].id)), e.encoded...)); err != nil {
			return err
		}
	}
	return nil
}

func (p *publisher) nextEntry() (e nativeEntry) {
	for range 1 + rand.N(2*p.perBurst) {
		m := p.next(p.channel, p.key)
		m.sent = time.Now()
		e.messages = append(e.messages, m)
		e.encoded = streamentry.AppendMessage(e.encoded, append(streamwire.Frame(dataSection).Count(len(m.Body)), m.Body...))
	}
	if len(e.messages) > 1 {
		codec := []streamentry.Codec{streamentry.None, streamentry.Gzip, streamentry.Snappy}[rand.N(3)]
		packed := compress(codec, e.encoded)
		e.encoded = append(streamwire.Frame{0x80 | byte(codec)<<4}.U16(uint16(len(e.messages))).Count(len(e.encoded)).Count(len(packed)), packed...)
	}
	return e
}

// compress cannot fail, as it writes to memory.
func compress(codec streamentry.Codec, plain []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case streamentry.Gzip:
		w, _ = gzip.NewWriterLevel(&packed, gzip.StatelessCompression)
	case streamentry.Snappy:
		w = snappy.NewBufferedWriter(&packed)
	default:
		return plain
	}
	_, _ = w.Write(plain)
	_ = w.Close()
	return packed.Bytes()
}

// readNatively is one reader from the first offset on, across its connections.
func (w *workload) readNatively() func(*visit) error {
	const credit = 10
	subscription, next := w.ledger.Subscribe(), uint64(0)
	return func(v *visit) error {
		err := v.native.call(request(streamwire.KeySubscribe).U8(0).Text(w.key).U16(streamwire.OffsetAbsolute).U64(next).U16(credit))
		for ; err == nil; err = v.native.send(streamwire.NewFrame(streamwire.KeyCredit).U8(0).U16(1)) {
			select {
			case <-v.ctx.Done():
				return nil
			case f, open := <-v.native.frames:
				if !open {
					return v.native.failure
				}
				first, bodies, err := unpack(f)
				if err != nil {
					v.node.round.complain("%s sent a reader of %s a bad chunk: %v", v.node, w.name, err)
					return err
				}
				for i, body := range bodies {
					// The first chunk may begin before the offset that was asked for.
					if offset := first + uint64(i); offset >= next {
						d := ledger.Delivery{Message: w.identifyBody(body), Subscription: subscription, Offset: int64(offset)}
						w.ledger.Answer(w.ledger.Receive(d), ledger.Acked)
						next = offset + 1
					}
				}
			}
		}
		return err
	}
}

// unpack returns the first offset and the bodies of a Deliver frame.
func unpack(f nativeFrame) (first uint64, bodies [][]byte, err error) {
	f.U8()
	chunk, err := f.Chunk()
	if err != nil {
		return 0, nil, err
	}
	if bodies, err = bodiesOf(chunk.Entries); err == nil && len(bodies) != int(chunk.Records) {
		err = fmt.Errorf("it has %d messages and claims %d", len(bodies), chunk.Records)
	}
	return chunk.First, bodies, err
}

func bodiesOf(entries []byte) (bodies [][]byte, err error) {
	const batchHeader = 11
	for len(entries) > 0 {
		entry, rest, whole := streamentry.Cut(entries)
		if entries = rest; !whole {
			return nil, errors.New("an entry is cut short")
		} else if !entry.Batch() {
			bodies = append(bodies, entry.Message()[min(len(entry.Message()), len(dataSection)+binary.Size(uint32(0))):])
			continue
		}
		var in io.Reader = bytes.NewReader(entry[batchHeader:])
		if entry.Codec() == streamentry.Snappy {
			in = snappy.NewReader(in)
		} else if entry.Codec() == streamentry.Gzip {
			if in, err = gzip.NewReader(in); err != nil {
				return nil, err
			}
		}
		inner, err := io.ReadAll(in)
		if err != nil {
			return nil, err
		}
		entries = append(inner, entries...)
	}
	return bodies, nil
}
