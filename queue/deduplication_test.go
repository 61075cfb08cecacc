package queue_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/crashdisk"
)

const keyWindow = 60_000

// keyRig has queues that deduplicate by message id.
type keyRig struct {
	*rig
	version uint64
}

func newKeyRig(t *testing.T, level feature.Level, ids ...wire.ID) *keyRig {
	r := &keyRig{rig: newRig(t)}
	r.send(func(b *wire.Batch) { b.RaiseLevel(level) })
	for _, id := range ids {
		r.setWindow(id, keyWindow, "")
	}
	return r
}

func (r *keyRig) setWindow(id wire.ID, window int64, header string) {
	r.version++
	config := wire.Config{Kind: wire.Quorum, Durable: true, DeduplicationWindow: window, DeduplicationHeader: header}
	r.send(func(b *wire.Batch) { b.Configure(id, r.version, &config) })
}

func withKey(key int) *message.Message {
	edit := amqp.Edit{Set: []amqp.Setting{{Property: amqp.MessageID, Text: strconv.Itoa(key)}}}
	return &message.Message{Properties: new(amqp.Properties).AppendEdited(nil, edit)}
}

// want publishes every step-th key of a range, and checks how many of them were new.
func (r *keyRig) want(id wire.ID, from, to, step int, fresh uint64) []wire.Event {
	r.t.Helper()
	before := r.info(id).Published
	events := r.send(func(b *wire.Batch) {
		for key := from; key < to; key += step {
			b.Publish([]wire.ID{id}, withKey(key))
		}
	})
	if got := r.info(id).Published - before; got != fresh {
		r.t.Fatalf("of the keys from %d to %d, queue %d took %d as new, want %d", from, to, id, got, fresh)
	}
	return events
}

func (r *keyRig) wantKeys(id wire.ID, want int64) {
	r.t.Helper()
	if got := r.info(id).DeduplicationKeys; got != want {
		r.t.Fatalf("queue %d holds %d keys, want %d", id, got, want)
	}
}

func TestKeysOnDiskLastForExactlyTheirWindowAndStayOutOfSnapshots(t *testing.T) {
	const count = 4 << 14 // Four tables, whose merge is then under way.
	r := newKeyRig(t, feature.Newest, 1, 2)
	r.want(1, 0, count, 1, count)
	if size := len(r.steady.machine.Snapshot()); size > 1000 {
		t.Fatalf("the snapshot has %d bytes", size)
	}
	if wake, _ := r.steady.machine.NextWake(); wake > r.now {
		t.Fatal("no entry is asked for to go on with the merge")
	}
	r.twin.reopen()
	r.want(1, 0, count, 1<<8, 0)
	r.want(2, 0, 10, 1, 10)
	r.advance(keyWindow - 1)
	r.requireSameState()
	r.twin.reopen()
	r.want(1, 1, count, 1<<8, 0)
	r.wantKeys(1, count)
	r.advance(1)
	r.wantKeys(1, 0)
	r.want(1, 0, count, 1<<8, count>>8)
	r.requireSameState()
}

func TestAPolicyChangesTheWindowOfTheKeysThatAreStillInIt(t *testing.T) {
	r := newKeyRig(t, feature.Newest, 1)
	r.want(1, 0, 1, 1, 1)
	r.advance(1)
	r.want(1, 1, 2, 1, 1)
	r.advance(keyWindow - 1)
	r.setWindow(1, 3*keyWindow, "")
	r.advance(keyWindow)
	r.twin.reopen()
	r.want(1, 0, 1, 1, 1)
	r.want(1, 1, 2, 1, 0)

	r.setWindow(1, keyWindow, "")
	r.want(1, 0, 1, 1, 0)
	r.want(1, 1, 2, 1, 1)
	r.setWindow(1, keyWindow, "another header")
	r.want(1, 0, 2, 1, 2)
	r.setWindow(1, 0, "another header")
	r.wantKeys(1, 0)
	r.requireSameState()
}

func TestKeysOfTheFirstLevelAreCarriedOverInSteps(t *testing.T) {
	const count = 20_000
	r := newKeyRig(t, feature.First, 1)
	r.want(1, 0, count/2, 1, count/2)
	r.advance(keyWindow / 2)
	r.want(1, count/2, count, 1, count/2)
	r.twin.reopen()
	listed := len(r.steady.machine.Snapshot())
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	r.handle(r.apply(nil))
	if wake, _ := r.steady.machine.NextWake(); wake > r.now {
		t.Fatal("one entry has carried all the keys over, or none will")
	}
	r.twin.reopen()
	r.wantKeys(1, count)
	r.want(1, count-1, count+1, 1, 1)
	r.advance(0)
	if size := len(r.steady.machine.Snapshot()); size > listed/4 {
		t.Fatalf("the snapshot still has %d of its %d bytes", size, listed)
	}
	r.advance(keyWindow/2 - 1)
	r.want(1, 0, count, 10, 0)
	r.advance(1)
	r.want(1, 0, count, 10, count/20)
	r.requireSameState()
}

func TestPastTheLimitANewKeyIsRefusedAndNoneIsForgotten(t *testing.T) {
	r := newKeyRig(t, feature.Newest, 1, 2)
	r.steady.machine.LimitKeys(10, 15)
	r.twin.machine.LimitKeys(10, 15)
	events := r.want(1, 0, 12, 1, 10)
	if len(events) != 1 || events[0].Kind != wire.Refused || events[0].First != 10 || events[0].Last != 11 {
		t.Fatalf("got %+v, want the last two refused", events)
	}
	if !slices.Contains(r.result.Notices, queue.Notice{Kind: queue.DeduplicationRefused, Queue: 1, Count: 2}) || r.info(1).Refused != 2 {
		t.Fatalf("the notices are %+v, and the counts %+v", r.result.Notices, r.info(1))
	}
	if events := r.want(1, 0, 10, 1, 0); len(events) > 0 {
		t.Fatalf("duplicates got %+v, want only confirms", events)
	}
	r.want(2, 0, 10, 1, 5)

	moved := withKey(20)
	moved.Moved = true
	events = r.send(func(b *wire.Batch) { b.Offer(1, 2, wire.InOrder, []*message.Message{moved, withKey(0), withKey(21)}) })
	if got, want := events[0].Reply.Data, []wire.Verdict{wire.Accepted, wire.Accepted, wire.NoRoom}; !slices.Equal(got, want) {
		t.Fatalf("an offer got the verdicts %v, want %v", got, want)
	}

	r.send(func(b *wire.Batch) { b.Delete(0, 1) })
	r.want(2, 0, 12, 1, 5)
	r.advance(keyWindow)
	r.want(2, 10, 12, 1, 2)
}

func TestAKeyThatCannotBeReadIsNotTakenForANewOne(t *testing.T) {
	r := newKeyRig(t, feature.Newest, 1)
	r.want(1, 0, 1<<14, 1, 1<<14)
	r.twin.reopen()
	broken := errors.New("broken")
	r.twin.disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpRead {
			return broken
		}
		return nil
	})
	item := r.item(func(b *wire.Batch) { b.Publish([]wire.ID{1}, withKey(0)) })
	if _, err := r.twin.machine.Apply(append(wire.StartEntry(nil, wire.Time{Now: r.now}), item...)); !errors.Is(err, broken) {
		t.Fatalf("applying gave %v, want the failure of the read", err)
	}
}
