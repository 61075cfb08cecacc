package queue_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// entryEffort is a little more than the messages that one entry may work on by its own account.
const entryEffort = 8300

func (r *streamRig) appendKeyed(count int, key func(i int) string) []wire.Event {
	return r.send(func(b *wire.Batch) {
		for i := range count {
			b.Publish([]wire.ID{streamID}, keyedMessage(key(i), "x"))
		}
	})
}

func noKey(int) string { return "" }

// state reads the stream without applying an entry.
func (r *streamRig) state() wire.StreamInfo {
	var groups []wire.GroupInfo
	for from := ""; ; {
		page, _, err := r.twin.machine.StreamInfo(streamID, from, r.now)
		must(r.t, err)
		if groups, from = append(groups, page.Groups...), page.NextGroup; from == "" {
			page.Groups = groups
			return page
		}
	}
}

// wantSpread starts some work, and applies entries until none is due. No entry may change the
// measure by more than most, which must end at want.
func (r *streamRig) wantSpread(what string, start func(), measure func() int64, most, want int64) {
	r.t.Helper()
	for entries, step := 0, start; ; entries, step = entries+1, func() { r.handle(r.apply(nil)) } {
		before := measure()
		step()
		if change := measure() - before; max(change, -change) > most {
			r.t.Fatalf("%s: one entry changed it by %d, want at most %d", what, change, most)
		}
		if entries == 1 {
			r.twin.reopen()
		}
		if wake, ok := r.steady.machine.NextWake(); !ok || wake > r.now {
			break
		}
	}
	wantList(r.t, what, []int64{measure()}, want)
	r.requireSameState()
}

func TestPublishingToManyGroupsGoesOnInLaterEntries(t *testing.T) {
	const groups, messages = wire.MaxConsumerGroups, 50
	r := newSpreadingRig(t, wire.Config{})
	r.joinGroups(groups, messages)
	r.advance(0)
	// Offers take about as much effort as deliveries, which alone would get through 32,768.
	r.wantSpread("deliveries", func() {
		if delivered := len(r.appendKeyed(messages, noKey)); delivered > 20_000 {
			t.Errorf("the entry with the publishes made %d deliveries", delivered)
		}
		for _, g := range r.state().Groups {
			wantList(t, "lag meanwhile", []uint64{g.Lag, g.Offset}, messages, 0)
		}
	}, func() int64 { return r.info(streamID).Unacked }, groups*messages-1, groups*messages)
}

func TestRetentionOvertakesReturnedMessagesAFewAtATime(t *testing.T) {
	const messages = 30_000
	r := newSpreadingRig(t, wire.Config{SegmentBytes: 1, MaxAge: 1000})
	r.joinGroups(1, 0)
	r.appendKeyed(messages, noKey)
	r.advance(0)
	r.send(func(b *wire.Batch) { b.Close(0, 1, messages, wire.Requeue) })
	r.advance(500)
	r.appendKeyed(1, noKey)
	if segments := r.state().Segments; segments > 4096 || segments < 3800 {
		t.Errorf("the stream has %d segments", segments)
	}
	r.now += 500
	r.wantSpread("skipped", func() { r.apply(nil) }, func() int64 { return int64(r.state().Groups[0].Skipped) }, entryEffort, messages)
	wantList(t, "stored", []int64{r.info(streamID).Ready}, 1)
}

func TestCompactionResetAndRetentionStepOverGapsAFewAtATime(t *testing.T) {
	const kept, groups = 20_000, 8
	r := newSpreadingRig(t, wire.Config{CompactionKey: "key", SegmentBytes: 1})
	r.appendKeyed(2*kept, func(i int) string { return "k"[:i%2] })
	stored := func() int64 { return r.info(streamID).Ready }
	r.now += 10_000
	r.wantSpread("compacted", func() { r.apply(nil) }, stored, entryEffort, kept+1)

	// Until a group has been offered a stretch, the gaps in it count toward its lag.
	caughtUp := func() (count int64) {
		for _, g := range r.state().Groups {
			if g.Lag == kept/2+1 {
				count++
			}
		}
		return count
	}
	r.joinGroups(groups, 1)
	r.advance(0)
	r.wantSpread("groups that have moved", func() {
		r.send(func(b *wire.Batch) {
			for i := range groups {
				b.ResetGroup(0, streamID, fmt.Sprintf("%04d", i), wire.Start{From: wire.FromOffset, Value: kept})
			}
		})
	}, caughtUp, groups-1, groups)

	r.appendKeyed(1, noKey)
	r.wantSpread("retained", func() {
		r.send(func(b *wire.Batch) {
			b.Configure(streamID, 2, &wire.Config{Kind: wire.Stream, Durable: true, SegmentBytes: 1, MaxAge: 1000})
		})
	}, stored, entryEffort, 1)
}

func TestParkedMessagesAreRedrivenAFewAtATime(t *testing.T) {
	const messages = 20_000
	r := newSpreadingRig(t, wire.Config{})
	r.joinGroups(1, 0)
	r.appendKeyed(messages, noKey)
	r.advance(0)
	r.send(func(b *wire.Batch) { b.Close(0, 1, messages, wire.Park) })
	r.advance(0)
	var total uint64
	for span := (wire.Span{To: math.MaxUint64}); span.From < span.To; {
		reply, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.RedriveParked(id, streamID, "0000", span) })
		if total, span = total+reply.Count, wire.ParkedLeft(span, reply); reply.Count > entryEffort {
			t.Fatalf("one entry redrove %d messages", reply.Count)
		}
	}
	group := r.state().Groups[0]
	wantList(t, "redriven, lag and parked", []uint64{total, group.Lag, group.Parked}, messages, messages, 0)
}

func TestGroupsAreDescribedAPageAtATime(t *testing.T) {
	const groups = 500
	r := newSpreadingRig(t, wire.Config{})
	r.joinGroups(groups, 1)
	r.appendKeyed(2, noKey)
	r.advance(10)
	var all []wire.GroupInfo
	for from := ""; from != "" || all == nil; {
		reply, _ := r.call(func(b *wire.Batch, id wire.RequestID) { b.DescribeGroups(id, streamID, from) })
		page, err := wire.ParseStreamInfo(reply.Data)
		if must(t, err); len(page.Groups) > 128 {
			t.Fatalf("one entry read the oldest message of %d groups", len(page.Groups))
		}
		all, from = append(all, page.Groups...), page.NextGroup
	}
	wantList(t, "groups", all, r.state().Groups...)
	page, _, err := r.twin.machine.StreamInfo(streamID, "", r.now)
	if must(t, err); len(page.Groups) > 128 {
		t.Fatalf("one look at the replica read the oldest message of %d groups", len(page.Groups))
	}
}

func TestAChangeAmongReadersCostsOnlyItsOwnElection(t *testing.T) {
	const readers = 2000
	r := newStreamRig(t, wire.Config{})
	var events []wire.Event
	allocated, _ := memoryOf(func() {
		events = r.send(func(b *wire.Batch) {
			for i := range wire.ConsumerID(readers) {
				b.Consume(0, i+1, &wire.Subscription{Queue: streamID, Candidacy: wire.Candidacy{Name: fmt.Sprint(i)}})
			}
		})
	})
	if len(events) != readers || allocated > readers*10_000 {
		t.Errorf("%d of %d readers were elected, which allocated %d bytes", len(events), readers, allocated)
	}
}

func TestKeysBelowTheFloorArePrunedAFewAtATime(t *testing.T) {
	const keys = 1600
	r := newSpreadingRig(t, wire.Config{CompactionKey: "key", SegmentBytes: 1, MaxAge: 1000})
	r.appendKeyed(keys, func(i int) string { return fmt.Sprint(i) })
	r.advance(1000)
	sizes := []int{len(r.steady.machine.Snapshot())}
	for _, count := range []int{1, keys / 16} {
		r.appendKeyed(count, func(i int) string { return fmt.Sprint("new", count, i) })
		sizes = append(sizes, len(r.steady.machine.Snapshot()))
	}
	if sizes[1] < sizes[0]*9/10 || sizes[2] > sizes[0]/5 {
		t.Errorf("the state has %v bytes, want it to shrink gradually", sizes)
	}
}

// A group that was left with a released offset would stop the machine when it read it.
func TestSweepsThatSpanEntriesLeaveEveryGroupWhole(t *testing.T) {
	const groups, members = 200, 12
	for seed := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, 9))
		config := wire.Config{
			Kind: wire.Stream, Durable: true, CompactionKey: "key", SegmentBytes: 300, MaxLengthBytes: message.Limit{Value: 6000, Set: seed%2 == 1},
			Retry: wire.Retry(seed % 3), RetryMin: 3000,
		}
		r := newStreamRig(t, config)
		r.joinGroups(groups, 2)
		key := func(int) string { return fmt.Sprint(rng.IntN(300)) }
		for step := range 120 {
			r.now += rng.Int64N(900)
			r.send(func(b *wire.Batch) {
				if step == 10 {
					b.RaiseLevel(feature.Safekeeping)
					config.DeliveryLimit, config.DefaultLimit = message.Limit{Value: 1, Set: true}, true
					b.Configure(streamID, 2, &config)
				}
				for range rng.IntN(2) * rng.IntN(80) {
					b.Publish([]wire.ID{streamID}, keyedMessage(key(0), "x"))
				}
				for range 8 {
					member := rng.IntN(members) * groups / members
					name := fmt.Sprintf("%04d", member)
					switch n := rng.IntN(12); {
					case n == 0:
						b.ResetGroup(0, streamID, name, wire.Start{From: wire.FromFirst})
					case n == 1 && step > 10:
						b.RedriveParked(0, streamID, name, wire.Span{To: math.MaxUint64})
					default:
						b.Settle(wire.ConsumerID(member+1), 0, math.MaxUint64, wire.Outcome(rng.IntN(5)))
					}
				}
			})
			if r.state(); rng.IntN(30) == 0 {
				r.twin.reopen()
			}
		}
		r.send(func(b *wire.Batch) {
			for member := range wire.ConsumerID(groups) {
				b.Close(0, member+1, 0, wire.Requeue)
			}
		})
		r.advance(20_000)
		r.requireSameState()
		stored := uint64(len(r.history()))
		wantList(t, "stored", []uint64{uint64(r.info(streamID).Ready), r.state().Groups[1].Lag}, stored, stored)
		if _, waking := r.steady.machine.NextWake(); waking {
			t.Errorf("seed %d: work is left over", seed)
		}
	}
}
