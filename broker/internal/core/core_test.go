package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/crashdisk"
)

// lone is a topology without a log, so that a test can act behind the Core's back
// and make commits fail.
type lone struct {
	state   atomic.Pointer[topology.State]
	failing atomic.Bool
	// onAwait, unless nil, is what catching up does.
	onAwait func()

	mu      sync.Mutex
	changed chan struct{}
}

func (l *lone) Self() topology.NodeID  { return 1 }
func (l *lone) Behind() []string       { return []string{"n1", "n2"} }
func (l *lone) Outage() string         { return "" }
func (l *lone) Current() bool          { return l.onAwait == nil || l.AwaitCurrent(context.Background()) == nil }
func (l *lone) Incarnation() uint64    { return 1 }
func (l *lone) State() *topology.State { return l.state.Load() }

func (l *lone) AwaitCurrent(context.Context) error {
	if l.onAwait != nil {
		l.onAwait()
	}
	return nil
}

func (l *lone) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

func (l *lone) Propose(_ context.Context, commands ...topology.Command) (topology.Result, error) {
	if l.failing.Load() {
		return topology.Result{}, errors.New("no majority")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	next, result := l.State().Apply(commands...)
	l.state.Store(next)
	close(l.changed)
	l.changed = make(chan struct{})
	return result, nil
}

type rig struct {
	*core.Core
	t       testing.TB
	cluster *lone
	options core.Options
	session *core.Session
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB) *rig {
	t.Helper()
	shards := shard.NewManager(shard.Options{Node: 1, Name: "1"})
	replicas, err := replica.Start(replica.Options{Links: shards, FS: crashdisk.New(), Dir: t.TempDir()})
	must(t, err)
	r := &rig{t: t, cluster: &lone{changed: make(chan struct{})}}
	r.cluster.state.Store(topology.New())
	readers := streams.New(streams.Options{Shards: shards, Replicas: replicas, Log: slog.New(slog.DiscardHandler)})
	r.options = core.Options{Cluster: r.cluster, Shards: shards, Replicas: replicas, Streams: readers, Settings: new(settings.Default())}
	r.options.Clients = clients.NewRegistry("1", r.options.Settings, r.cluster.State, nil)
	r.startCore()
	t.Cleanup(func() {
		r.Close()
		readers.Close()
		shards.Close()
		must(t, replicas.Close())
	})
	return r
}

func (r *rig) startCore() {
	var err error
	r.Core, err = core.Start(r.t.Context(), r.options)
	must(r.t, err)
	r.session, err = r.Connect(auth.StoredUser(r.State(), "guest"), "/", newClient())
	must(r.t, err)
}

func (r *rig) define(file string) {
	r.t.Helper()
	_, err := r.Import(r.t.Context(), []byte(file), core.ImportOptions{VHost: "/"})
	must(r.t, err)
}

func (r *rig) declare(spec core.QueueSpec) *topology.Queue {
	r.t.Helper()
	d, err := r.session.DeclareQueue(r.t.Context(), spec)
	must(r.t, err)
	return d.Queue
}

func (r *rig) publish(name string) {
	r.t.Helper()
	routed, err := r.session.Publish(r.t.Context(), "", name, amqp.Properties{}, nil)
	if !routed || err != nil {
		r.t.Fatalf("routed: %v, %v", routed, err)
	}
}

// stored returns a queue's ready messages as its shard sees them, or -1 if it has no such queue.
func (r *rig) stored(q *topology.Queue) (ready int64) {
	must(r.t, r.options.Replicas.Get(shard.ID(q.Shard)).View(func(m *queue.Machine) error {
		info, exists := m.Info(q.ID)
		if ready = info.Ready; !exists {
			ready = -1
		}
		return nil
	}))
	return ready
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting until %s", what)
		}
	}
}

func TestNewLeaderMakesUpForWhatHappenedWithoutOne(t *testing.T) {
	r := start(t)
	deleted, capped, sealed := r.declare(core.QueueSpec{Name: "deleted"}), r.declare(core.QueueSpec{Name: "capped"}), r.declare(core.QueueSpec{Name: "sealed"})
	for _, name := range []string{"deleted", "capped", "capped"} {
		r.publish(name)
	}
	r.Close()
	_, err := r.Link(sealed).Call(t.Context(), core.Ref(sealed), func(b *wire.Batch, id wire.RequestID) { b.Seal(id, sealed.ID, true, true) })
	must(t, err)
	_, err = r.cluster.Propose(t.Context(), &topology.DeleteQueue{ID: deleted.ID},
		&topology.SetPolicy{Policy: topology.Policy{VHost: "/", Name: "p", Definition: amqp.Table{{Name: "max-length", Value: amqptest.Int32(1)}}}})
	must(t, err)
	r.startCore()
	r.eventually("the shard and the topology agree", func() bool {
		return r.stored(deleted) == -1 && r.stored(capped) == 1 && r.stored(sealed) == -1 && r.State().Deleted(sealed.ID)
	})
}

func TestExclusiveQueueGoesEvenIfItsConnectionCouldNotDeleteIt(t *testing.T) {
	r := start(t)
	q := r.declare(core.QueueSpec{Exclusive: true})
	r.publish(q.Name)
	r.cluster.failing.Store(true)
	r.session.Close()
	r.cluster.failing.Store(false)
	r.eventually("the queue is gone", func() bool { return r.State().Deleted(q.ID) && r.stored(q) == -1 })

	// A declare that was still on its way when the connection closed.
	result, err := r.cluster.Propose(t.Context(), &topology.DeclareQueue{VHost: "/", Name: "late", Owner: q.Owner, Origin: 1})
	if !result.Created || err != nil {
		t.Fatalf("%+v, %v", result, err)
	}
	r.eventually("the late queue is gone", func() bool { return r.State().VHost("/").Queue("late") == nil })
}

func TestLaggingNodeCatchesUpBeforeItAnswers(t *testing.T) {
	r := start(t)
	before := r.State()
	r.declare(core.QueueSpec{Name: "q"})
	r.define(`{"exchanges": [{"name": "x"}]}`)
	current := r.State()
	r.Close()
	r.cluster.onAwait = func() { r.cluster.state.Store(current) }
	ctx, s := t.Context(), r.session
	for name, request := range map[string]func() error{
		"declare queue": func() error { _, err := s.DeclareQueue(ctx, core.QueueSpec{Name: "q", Passive: true}); return err },
		"declare exchange": func() error {
			_, err := s.DeclareExchange(ctx, core.ExchangeSpec{Name: "x", Passive: true})
			return err
		},
		"consume": func() error { _, err := s.Queue("q", core.Read); return err },
		"purge":   func() error { _, err := s.PurgeQueue(ctx, "q"); return err },
		"publish": func() error { _, err := s.Publish(ctx, "x", "", amqp.Properties{}, nil); return err },
		"bind": func() error {
			return s.Bind(ctx, topology.Binding{Source: "x", Destination: exchange.Destination{Name: "q"}})
		},
	} {
		r.cluster.state.Store(before)
		if err := request(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

const maze = `{
	"queues": [{"name": "eu"}, {"name": "all"}, {"name": "lost"}],
	"exchanges": [
		{"name": "in", "type": "x-delayed-message", "arguments": {"x-delayed-type": "topic"}},
		{"name": "sort", "type": "headers", "arguments": {"alternate-exchange": "amq.fanout"}}],
	"bindings": [
		{"source": "in", "routing_key": "order.*", "destination": "sort", "destination_type": "exchange"},
		{"source": "in", "routing_key": "#", "destination": "all", "destination_type": "queue"},
		{"source": "sort", "arguments": {"region": "eu"}, "destination": "eu", "destination_type": "queue"},
		{"source": "amq.fanout", "destination": "lost", "destination_type": "queue"}]}`

func TestExplainNamesEachStepAndPublishesNothing(t *testing.T) {
	r := start(t)
	r.define(maze)
	for headers, want := range map[string]string{
		`{"region": "eu"}`: "in>all in>sort sort>eu = all eu",
		`{"x-delay": 5}`:   "in:waits in>all in>sort sort:amq.fanout amq.fanout>lost = all lost",
	} {
		table, err := topology.TableFromJSON([]byte(headers))
		must(t, err)
		e, err := r.session.Explain("in", "order.paid", table)
		must(t, err)
		var steps []string
		for _, s := range e.Steps {
			switch {
			case s.Binding != nil:
				steps = append(steps, s.Exchange+">"+s.Binding.Destination.Name)
			case s.Delayed:
				steps = append(steps, s.Exchange+":waits")
			default:
				steps = append(steps, s.Exchange+":"+s.Alternate)
			}
		}
		if got := strings.Join(slices.Concat(steps, []string{"="}, e.Queues), " "); got != want {
			t.Errorf("with %s: %s, want %s", headers, got, want)
		}
	}
	if d, err := r.session.DeclareQueue(t.Context(), core.QueueSpec{Name: "all", Passive: true}); err != nil || d.Messages != 0 {
		t.Fatalf("%+v, %v", d, err)
	}
}

func TestRoutingAllocatesNothing(t *testing.T) {
	r := start(t)
	r.define(maze)
	var plain, copied amqp.Properties
	must(t, copied.Parse(plain.AppendEdited(nil, amqp.Edit{SetHeaders: amqp.Table{{Name: "CC", Value: amqp.Array(amqp.String("eu"))}}})))
	router, in, order, all := r.session.NewRouter(), []byte("in"), []byte("order.paid"), []byte("all")
	route := func(exchange, key []byte, p *amqp.Properties, want int) {
		if route, err := router.Route(exchange, key, p); err != nil || route.Queues != want {
			t.Fatalf("%+v, %v", route, err)
		}
	}
	if n := testing.AllocsPerRun(20, func() {
		route(in, order, &plain, 2)
		route(nil, all, &plain, 1)
		route(nil, all, &plain, 1)
		route(nil, all, &copied, 2)
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkRoute(b *testing.B) {
	r := start(b)
	var keys [][]byte
	for i := range 50 {
		keys = append(keys, []byte(r.declare(core.QueueSpec{Name: fmt.Sprint("queue-", i)}).Name))
	}
	for name, keys := range map[string][][]byte{"one key": keys[:1], "changing keys": keys} {
		b.Run(name, func(b *testing.B) {
			router, p := r.session.NewRouter(), new(amqp.Properties)
			for i := 0; b.Loop(); i++ {
				if _, err := router.Route(nil, keys[i%len(keys)], p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
