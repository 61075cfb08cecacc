package relay_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/crashdisk"
)

// node is one shard and a topology, with nothing that keeps the two in step.
type node struct {
	t     *testing.T
	disk  *crashdisk.Disk
	links *shard.Manager
	state atomic.Pointer[topology.State]
}

func (n *node) State() *topology.State             { return n.state.Load() }
func (n *node) Link(q *topology.Queue) *shard.Link { return n.links.Link(shard.ID(q.Shard)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// atBothLevels runs a test on simulated time.
func atBothLevels(t *testing.T, test func(*testing.T, *node)) {
	for name, level := range map[string]feature.Level{"first": feature.First, "newest": feature.Newest} {
		t.Run(name, func(t *testing.T) { atLevel(t, level, test) })
	}
}

func atLevel(t *testing.T, level feature.Level, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, disk: crashdisk.New()}
		n.state.Store(topology.New())
		n.apply(&topology.RaiseLevel{Level: level}, &topology.PutVHost{Name: "/"})
		n.links = shard.NewManager(shard.Options{Node: 1, Name: "1", Level: func() feature.Level { return level }})
		replicas, err := replica.Start(replica.Options{Links: n.links, FS: n.disk, Dir: t.TempDir()})
		must(t, err)
		defer func() {
			n.links.Close()
			must(t, replicas.Close())
		}()
		test(t, n)
	})
}

func (n *node) apply(commands ...topology.Command) {
	n.t.Helper()
	next, result := n.State().Apply(commands...)
	if result.Err != nil {
		n.t.Fatal(result.Err)
	}
	n.state.Store(next)
}

func (n *node) declare(name string, arguments amqp.Table, bodies ...string) *topology.Queue {
	n.t.Helper()
	n.apply(&topology.DeclareQueue{VHost: "/", Name: name, Durable: true, Arguments: arguments, Origin: 1, DefaultType: topology.Classic})
	q := n.State().VHost("/").Queue(name)
	must(n.t, relay.NewWindow(n).Offer(q, wire.InOrder, held(bodies...)).Await(n.t.Context()).Err)
	return q
}

func (n *node) deleteAtShard(q *topology.Queue) {
	n.t.Helper()
	_, err := n.Link(q).Call(n.t.Context(), core.Ref(q), func(b *wire.Batch, r wire.RequestID) { b.Delete(r, q.ID) })
	must(n.t, err)
}

func (n *node) subscribe(q *topology.Queue, credit int64) *relay.Source {
	s := relay.NewSource(n.Link(q), core.Ref(q))
	s.Subscribe(wire.Subscription{Credit: credit})
	return s
}

// want waits for messages, and checks that the source has been given no others.
func (n *node) want(s *relay.Source, bodies ...string) (messages []*relay.Held) {
	n.t.Helper()
	for deadline := time.After(time.Minute); ; {
		synctest.Wait()
		arrived, err := s.Collect()
		must(n.t, err)
		if messages = append(messages, arrived...); len(messages) >= len(bodies) {
			break
		}
		select {
		case <-s.Changed():
		case <-deadline:
			n.t.Fatalf("got %d messages, want %.20q", len(messages), bodies)
		}
	}
	var got []string
	for _, m := range messages {
		m.Outcome, got = wire.Ack, append(got, string(m.Body))
	}
	if !slices.Equal(got, bodies) {
		n.t.Fatalf("got %.20q, want %.20q", got, bodies)
	}
	return messages
}

func held(bodies ...string) (messages []*relay.Held) {
	for _, body := range bodies {
		messages = append(messages, &relay.Held{Message: message.Message{Properties: []byte{0, 0}, Body: []byte(body), Persistent: true}})
	}
	return messages
}

const ampleCredit = 1 << 30

func TestWhatATargetRefusesStaysAtItsSourceInOrder(t *testing.T) {
	atBothLevels(t, func(t *testing.T, n *node) {
		from := n.declare("from", nil, "a", "b", "c", "d")
		to := n.declare("to", amqp.Table{{Name: "x-max-length", Value: amqptest.Int32(2)}, {Name: "x-overflow", Value: amqp.String("reject-publish")}})
		source := n.subscribe(from, ampleCredit)
		messages := n.want(source, "a", "b", "c", "d")

		receipt := relay.NewWindow(n).Offer(to, wire.InOrder, messages).Await(t.Context())
		for i, want := range []wire.Verdict{wire.Accepted, wire.Accepted, wire.NoRoom, wire.NoRoom} {
			if receipt.Err != nil || receipt.Verdict(i) != want {
				t.Fatalf("got %+v, want verdict %d for message %d", receipt, want, i)
			}
		}
		source.Settle(messages[:2])
		source.Close()
		must(t, source.Sync(t.Context()))

		n.want(n.subscribe(from, ampleCredit), "c", "d")
		n.want(n.subscribe(to, ampleCredit), "a", "b")
	})
}

func TestASourceGetsMoreOnlyAsItSettles(t *testing.T) {
	atBothLevels(t, func(_ *testing.T, n *node) {
		source := n.subscribe(n.declare("q", nil, "a", "b", "c"), 1)
		for _, body := range []string{"a", "b", "c"} {
			source.Settle(n.want(source, body))
		}
		n.want(source)
	})
}

func TestASourceTellsADeletedQueueFromALostLink(t *testing.T) {
	atBothLevels(t, func(t *testing.T, n *node) {
		deleted, kept := n.declare("deleted", nil, "m"), n.declare("kept", nil, "m")
		ofDeleted, ofKept := n.subscribe(deleted, ampleCredit), n.subscribe(kept, ampleCredit)
		ids := []wire.MessageID{n.want(ofDeleted, "m")[0].ID}

		n.deleteAtShard(deleted)
		_, taking := relay.NewSource(n.Link(deleted), core.Ref(deleted)).Take(t.Context(), wire.Ready, ids)
		if _, err := ofDeleted.Collect(); !errors.Is(err, relay.ErrDeleted) || !errors.Is(taking, relay.ErrDeleted) {
			t.Fatalf("a subscription ended with %v, and a take with %v", err, taking)
		}

		n.links.Close()
		synctest.Wait()
		if _, err := ofKept.Collect(); !errors.Is(err, shard.ErrClosed) {
			t.Fatalf("a subscription ended with %v", err)
		}
		if r := relay.NewWindow(n).Offer(kept, wire.InOrder, held("m")).Await(t.Context()); !errors.Is(r.Err, shard.ErrClosed) || r.Gone || r.Late {
			t.Fatalf("an offer ended with %+v", r)
		}
	})
}

func TestATargetThatOnlyItsShardOrOnlyTheTopologyHasDeletedIsGone(t *testing.T) {
	atBothLevels(t, func(t *testing.T, n *node) {
		atShard, inTopology, window := n.declare("one", nil), n.declare("two", nil), relay.NewWindow(n)
		n.deleteAtShard(atShard)
		n.apply(&topology.DeleteQueue{ID: inTopology.ID})

		for _, q := range []*topology.Queue{atShard, inTopology} {
			offers := []*relay.Offer{window.Offer(q, wire.InOrder, held("m")), window.Offer(q, wire.NoEviction, held("m"))}
			if n.State().FeatureLevel() >= feature.Safekeeping {
				offers = append(offers, window.Import(q, new(wire.ExportBatch).Bytes()))
			}
			for i, o := range offers {
				if r := o.Await(t.Context()); !r.Gone || r.Err == nil || r.Verdict(0) == wire.Accepted {
					t.Fatalf("offer %d to %s got %+v", i, q, r)
				}
			}
		}
		if r := window.Offer(inTopology, wire.AsPublished, held("m")).Await(t.Context()); r.Verdict(0) != wire.Accepted {
			t.Fatalf("a message that was stored at most once would be sent again: %+v", r)
		}
	})
}

func TestASlowTargetFillsTheWindowAndIsAwaitedForAsLongAsItTakes(t *testing.T) {
	atBothLevels(t, func(t *testing.T, n *node) {
		q, window, body := n.declare("q", nil), relay.NewWindow(n), strings.Repeat("x", 4<<20)
		resume := n.disk.Stall()
		defer resume()
		o := window.Offer(q, wire.InOrder, held(body))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if r := o.Await(ctx); !r.Late || !errors.Is(r.Err, context.DeadlineExceeded) || !window.Full() {
			t.Fatalf("got %+v, and the window is full: %v", r, window.Full())
		}
		time.AfterFunc(4*time.Minute, resume)
		if r := o.Await(t.Context()); r.Verdict(0) != wire.Accepted || window.Full() {
			t.Fatalf("got %+v, and the window is full: %v", r, window.Full())
		}
		n.want(n.subscribe(q, ampleCredit), body)
	})
}

func TestAWindowHoldsOnlySoManySmallExportBatches(t *testing.T) {
	atLevel(t, feature.Newest, func(t *testing.T, n *node) {
		q, window, sent := n.declare("q", nil), relay.NewWindow(n), 0
		for ; !window.Full(); sent++ {
			window.Import(q, new(wire.ExportBatch).Bytes())
		}
		if sent != 1024 {
			t.Fatalf("the window took %d", sent)
		}
	})
}

func TestReceiptsAreAwaitedForTwoSecondsAfterAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancelCause(t.Context())
		lingering, cause, stopAt := relay.Linger(ctx), errors.New("stopped"), time.Now().Add(time.Hour)
		time.AfterFunc(time.Until(stopAt), func() { stop(cause) })

		<-lingering.Done()

		if waited := time.Since(stopAt); waited != 2*time.Second || !errors.Is(context.Cause(lingering), cause) {
			t.Fatalf("it ended %s after the stop, with %v", waited, context.Cause(lingering))
		}
	})
}
