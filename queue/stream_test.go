package queue_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const streamID = wire.ID(7)

// streamRig is a rig with one stream.
type streamRig struct {
	*rig
	request wire.RequestID
}

func newStreamRig(t *testing.T, config wire.Config) *streamRig {
	r := &streamRig{rig: newRig(t)}
	config.Kind, config.Durable = wire.Stream, true
	r.send(func(b *wire.Batch) { b.Configure(streamID, 1, &config) })
	return r
}

func (r *streamRig) append(messages ...*message.Message) []wire.Event {
	return r.send(func(b *wire.Batch) {
		for _, m := range messages {
			b.Publish([]wire.ID{streamID}, m)
		}
	})
}

func (r *streamRig) appendN(n, size int) (events []wire.Event) {
	for range n {
		events = append(events, r.append(keyedMessage("", strings.Repeat("x", size)))...)
	}
	return events
}

func keyedMessage(key, body string) *message.Message {
	var edit amqp.Edit
	if key != "" {
		edit.SetHeaders = amqp.Table{{Name: "key", Value: amqp.String(key)}}
	}
	return &message.Message{Properties: new(amqp.Properties).AppendEdited(nil, edit), Body: []byte(body)}
}

// call returns a command's reply, and the other events.
func (r *streamRig) call(build func(*wire.Batch, wire.RequestID)) (wire.Reply, []wire.Event) {
	r.t.Helper()
	r.request++
	events := r.send(func(b *wire.Batch) { build(b, r.request) })
	i := slices.IndexFunc(events, func(e wire.Event) bool { return e.Kind == wire.Replied })
	reply := events[i].Reply
	return reply, slices.Delete(events, i, i+1)
}

func (r *streamRig) seek(from wire.StartKind, value int64) uint64 {
	reply, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.Seek(id, streamID, wire.Start{From: from, Value: value}) })
	return reply.Count
}

func (r *streamRig) join(consumer wire.ConsumerID, group string, prefetch uint32, start wire.Start) []wire.Event {
	r.t.Helper()
	sub := wire.Subscription{Queue: streamID, Group: group, GroupStart: start.Encode(), Prefetch: prefetch, Credit: 1 << 40}
	reply, events := r.call(func(b *wire.Batch, id wire.RequestID) { b.Consume(id, consumer, &sub) })
	if reply.Status != wire.OK {
		r.t.Fatalf("joining %s: status %d", group, reply.Status)
	}
	return events
}

func (r *streamRig) describe() wire.StreamInfo {
	reply, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.DescribeGroups(id, streamID, "") })
	info, err := wire.ParseStreamInfo(reply.Data)
	must(r.t, err)
	return info
}

// history lists "offset=body" as a reader of the twin replica sees it.
func (r *streamRig) history() (seen []string) {
	reader, _ := r.twin.machine.OpenStream(streamID)
	var cursor message.ChunkCursor
	for from := uint64(0); ; {
		chunks, err := reader.Read(from)
		if must(r.t, err); len(chunks) == 0 {
			return seen
		}
		for _, chunk := range chunks {
			var m message.Message
			must(r.t, m.Decode(chunk.Data))
			for from = chunk.Seq; from < chunk.End(); from++ {
				body := m.Body
				if m.Format == message.StreamEntries {
					if native, _ := m.NativeChunk(); native.CRC != crc32.ChecksumIEEE(m.Body) || native.Records != chunk.Span {
						r.t.Fatalf("chunk %d has a wrong header: %+v", chunk.Seq, native)
					}
					if entry, _ := cursor.Find(&m, chunk.Seq, from); entry.Batch() {
						messages, err := entry.Expand()
						must(r.t, err)
						body = messages[from-entry.First]
					} else {
						body = entry.Message()
					}
				}
				seen = append(seen, fmt.Sprintf("%d=%s", from, body))
			}
		}
	}
}

func wantList[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func offsetsOf(events []wire.Event) (offsets []int) {
	for _, e := range events {
		if e.Kind == wire.Delivered {
			offsets = append(offsets, int(e.ID))
		}
	}
	return offsets
}

func TestStreamSeeksByPositionAndArrival(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	wantList(t, "empty", []uint64{r.seek(wire.FromFirst, 0), r.seek(wire.FromLast, 0), r.seek(wire.FromAge, 5)}, 0, 0, 0)
	began := r.now
	for range 40 {
		r.appendN(10, 2000)
		r.advance(1000)
	}
	r.twin.reopen()
	wantList(t, "offsets", []uint64{
		r.seek(wire.FromFirst, 0), r.seek(wire.FromLast, 0), r.seek(wire.FromNext, 0),
		r.seek(wire.FromOffset, -5), r.seek(wire.FromOffset, 17), r.seek(wire.FromOffset, 9999),
		r.seek(wire.FromTime, 0), r.seek(wire.FromTime, began+7000), r.seek(wire.FromTime, began+7001),
		r.seek(wire.FromTime, r.now), r.seek(wire.FromAge, 2000),
	}, 0, 399, 400, 0, 17, 9999, 0, 70, 80, 400, 380)
}

func TestStreamRetentionRemovesWholeOldSegments(t *testing.T) {
	r := newStreamRig(t, wire.Config{SegmentBytes: 10_000, MaxAge: 60_000, MaxLengthBytes: message.Limit{Value: 35_000, Set: true}})
	r.appendN(45, 1000)
	wantList(t, "by size", []uint64{r.describe().First}, 20)
	r.advance(30_000)
	r.appendN(6, 1000)
	r.twin.reopen()
	r.advance(29_999)
	wantList(t, "while young", []uint64{r.describe().First}, 20)
	r.advance(1)
	if got := r.history(); len(got) != 11 { // Looks without applying an entry: the timer did it.
		t.Errorf("after a minute %d messages are left, want 11", len(got))
	}
	r.advance(3_600_000)
	wantList(t, "the newest segment stays", []uint64{r.describe().First, r.describe().Next}, 50, 51)
	r.requireSameState()
}

func TestCompactionKeepsTheLatestOfEachKeyAtItsOffset(t *testing.T) {
	r := newStreamRig(t, wire.Config{CompactionKey: "key"})
	r.append(keyedMessage("a", "a1"), keyedMessage("b", "b1"), keyedMessage("", "free"), keyedMessage("a", "a2"),
		keyedMessage("c", "c1"), keyedMessage("b", ""))
	if got := r.history(); len(got) != 6 {
		t.Errorf("a reader that keeps up sees only %v", got)
	}
	r.twin.reopen()
	r.advance(10_000)
	wantList(t, "compacted", r.history(), "2=free", "3=a2", "4=c1", "5=")
	wantList(t, "a new group", offsetsOf(r.join(1, "g", 10, wire.Start{From: wire.FromFirst})), 2, 3, 4, 5)
	r.send(func(b *wire.Batch) { b.Settle(1, 1, 4, wire.Ack) })
	r.append(keyedMessage("c", "c2"))
	r.advance(31 * 3_600_000)
	wantList(t, "a day later", r.history(), "2=free", "3=a2", "6=c2")
	r.requireSameState()
}

func TestGroupsShareMessagesAndAreIndependent(t *testing.T) {
	r := newStreamRig(t, wire.Config{DeliveryLimit: message.Limit{Value: 1, Set: true}})
	r.appendN(6, 10)
	r.advance(5000)
	first := wire.Start{From: wire.FromFirst}
	wantList(t, "first member", offsetsOf(r.join(1, "billing", 2, first)), 0, 1)
	wantList(t, "second member", offsetsOf(r.join(2, "billing", 2, wire.Start{})), 2, 3)
	wantList(t, "another group", offsetsOf(r.join(3, "audit", 9, wire.Start{From: wire.FromOffset, Value: 7})))
	wantList(t, "audit reaches its offset", offsetsOf(r.appendN(2, 10)), 7)
	r.twin.reopen()

	events := r.send(func(b *wire.Batch) {
		b.Close(0, 1, 2, wire.RequeueFailed)
		b.Settle(2, 1, 2, wire.Ack)
	})
	if wantList(t, "a dead member's messages", offsetsOf(events), 0, 1); !events[0].Redelivered {
		t.Error("they are not flagged")
	}
	wantList(t, "past a poison message", offsetsOf(r.send(func(b *wire.Batch) { b.Settle(2, 3, 3, wire.RequeueFailed) })), 4)
	wantList(t, "lag", r.describe().Groups[1:], wire.GroupInfo{Name: "billing", Offset: 1, LagMillis: 5000, Lag: 5, Unacked: 2, Consumers: 1})

	_, events = r.call(func(b *wire.Batch, id wire.RequestID) { b.ResetGroup(id, streamID, "billing", first) })
	wantList(t, "after a reset", offsetsOf(events), 0, 1)
	wantList(t, "a stale ack", offsetsOf(r.send(func(b *wire.Batch) { b.Settle(2, 4, 5, wire.Ack) })))
	reply, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.DeleteGroup(id, streamID, "billing") })
	wantList(t, "deleting a group in use", []wire.Status{reply.Status}, wire.InUse)
	r.requireSameState()
}

func TestMessageThatAMemberHoldsOutlivesRetentionUnseen(t *testing.T) {
	r := newStreamRig(t, wire.Config{SegmentBytes: 1, MaxLengthBytes: message.Limit{Value: 2500, Set: true}})
	r.join(1, "slow", 1, wire.Start{})
	missed := r.seen
	for range 10 {
		r.apply(r.item(func(b *wire.Batch) { b.Publish([]wire.ID{streamID}, keyedMessage("", strings.Repeat("x", 1000))) }))
	}
	r.twin.reopen()
	if got := r.history(); len(got) != 2 {
		t.Errorf("readers see %d messages, want 2", len(got))
	}
	wantList(t, "said again", offsetsOf(r.handle(r.apply(wire.AppendResume(nil, r.epoch, r.sequence, missed)))), 0)
	wantList(t, "then the oldest", offsetsOf(r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) })), 8)
	wantList(t, "skipped", []uint64{r.describe().Groups[0].Skipped}, 7)
	r.advance(10_000)
	if _, waking := r.steady.machine.NextWake(); waking {
		t.Error("the message is still kept")
	}
}

func nativeEntry(bodies ...string) []byte {
	var data []byte
	for _, body := range bodies {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(body))), body...)
	}
	if len(bodies) == 1 {
		return data
	}
	head := binary.BigEndian.AppendUint16([]byte{0x80}, uint16(len(bodies)))
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head, uint32(len(data))), uint32(len(data))), data...)
}

func TestNativeChunksAreDeduplicatedAndSplitForGroups(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	publish := func(reference string, ids []uint64, entries ...[]byte) {
		var chunk message.ChunkBuilder
		chunk.Reset(reference)
		for i, id := range ids {
			must(t, chunk.Add(id, nil, entries[i]))
		}
		wantList(t, "refusals", []int{len(r.append(chunk.Message()))}, 0)
	}
	publish("p", []uint64{0, 1}, nativeEntry("a"), nativeEntry("b", "c"))
	r.twin.reopen()
	publish("p", []uint64{1, 5, 3, 6}, nativeEntry("again"), nativeEntry("d"), nativeEntry("late"), nativeEntry("e", "f"))
	publish("p", []uint64{6}, nativeEntry("again"))
	publish("", []uint64{0, 0}, nativeEntry("g"), nativeEntry("h"))
	wantList(t, "stored", r.history(), "0=a", "1=b", "2=c", "3=d", "4=e", "5=f", "6=g", "7=h")

	var bodies []string
	for _, e := range r.join(1, "g", 4, wire.Start{From: wire.FromOffset, Value: 2}) {
		bodies = append(bodies, string(e.Message.Body))
	}
	wantList(t, "delivered", bodies, "c", "d", "e", "f")

	r.send(func(b *wire.Batch) { b.StoreOffset(0, streamID, "reader", 4) })
	r.twin.reopen()
	sequence, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.QuerySequence(id, streamID, "p") })
	offset, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.QueryOffset(id, streamID, "reader") })
	unknown, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.QueryOffset(id, streamID, "other") })
	wantList(t, "queries", []uint64{sequence.Count, offset.Count, uint64(unknown.Status)}, 6, 4, uint64(wire.Empty))
}

func TestRandomStreamTrafficKeepsReplicasEqualAndTheLatestOfEachKey(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 5))
			r := newStreamRig(t, wire.Config{
				CompactionKey: "key", SegmentBytes: 200, MaxAge: int64(seed%2) * 20_000, DeliveryLimit: message.Limit{Value: 2, Set: true},
			})
			latest, next, members := map[string]uint64{}, uint64(0), wire.ConsumerID(0)
			for range 600 {
				member := members - wire.ConsumerID(rng.IntN(4))
				start := wire.Start{From: wire.StartKind(rng.IntN(6)), Value: rng.Int64N(int64(next) + 10)}
				switch n := rng.IntN(100); {
				case n < 45:
					key := fmt.Sprint(rng.IntN(20))
					r.append(keyedMessage(key, key))
					latest[key], next = next, next+1
				case n < 70:
					r.send(func(b *wire.Batch) { b.Settle(member, 0, rng.Uint64N(30), wire.Outcome(rng.IntN(5))) })
				case n < 76:
					members++
					r.join(members, fmt.Sprint(rng.IntN(3)), 3, start)
				case n < 80:
					r.send(func(b *wire.Batch) { b.Close(0, member, rng.Uint64N(10), wire.RequeueFailed) })
				case n < 82:
					r.send(func(b *wire.Batch) { b.ResetGroup(0, streamID, fmt.Sprint(rng.IntN(3)), start) })
				case n < 84:
					r.handle(r.apply(wire.AppendResume(nil, r.epoch, r.sequence, r.seen)))
					r.twin.reopen()
				default:
					r.advance(rng.Int64N(3000))
				}
			}
			info, history := r.describe(), r.history()
			for key, offset := range latest {
				if offset >= info.First && !slices.Contains(history, fmt.Sprintf("%d=%s", offset, key)) || offset < info.First && seed%2 == 0 {
					t.Errorf("key %s lost its latest message, at %d", key, offset)
				}
			}
			r.requireSameState()
			r.send(func(b *wire.Batch) { b.Delete(0, streamID) })
			if _, status := r.twin.machine.OpenStream(streamID); status != wire.NotFound {
				t.Errorf("a deleted stream has status %d", status)
			}
		})
	}
}
