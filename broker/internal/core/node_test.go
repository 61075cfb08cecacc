package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/manualclock"
)

// node is a core on a cluster of one node, with no protocol in front of it.
type node struct {
	*core.Core
	t        *testing.T
	clock    *manualclock.Clock
	cluster  *cluster.Cluster
	registry *clients.Registry
	budget   *budget.Budget
	client   *client
	session  *core.Session // It is guest's, and client's.
}

func startNode(t *testing.T) *node {
	t.Helper()
	n := &node{t: t, clock: manualclock.New(time.Unix(1_900_000_000, 0)), client: newClient()}
	s := settings.Default()
	s.FS, s.DataDir, s.Clock = crashdisk.New(), t.TempDir(), n.clock
	n.budget = s.Budget
	member, err := cluster.Start(t.Context(), &s)
	must(t, err)
	t.Cleanup(func() { must(t, member.Close()) })
	readers := streams.New(streams.Options{Shards: member.Shards(), Replicas: member.Replicas(), Log: s.Logger})
	t.Cleanup(readers.Close)
	n.cluster, n.registry = member, clients.NewRegistry("n1", &s, member.State, nil)
	n.Core, err = core.Start(t.Context(), core.Options{
		Cluster: member, Clients: n.registry, Shards: member.Shards(), Replicas: member.Replicas(), Streams: readers, Settings: &s,
	})
	must(t, err)
	t.Cleanup(n.Close)
	n.session, err = n.Connect(auth.StoredUser(n.State(), "guest"), "/", n.client)
	must(t, err)
	return n
}

// declare takes names and values of arguments in turn. A classic and a quorum queue are
// always on different shards.
func (n *node) declare(name, kind string, arguments ...any) *topology.Queue {
	n.t.Helper()
	table := amqp.Table{{Name: "x-queue-type", Value: amqp.String(kind)}}
	for i := 0; i < len(arguments); i += 2 {
		table = table.With(arguments[i].(string), arguments[i+1].(amqp.Value))
	}
	declared, err := n.session.DeclareQueue(n.t.Context(), core.QueueSpec{Name: name, Durable: true, Arguments: table})
	must(n.t, err)
	return declared.Queue
}

// fill publishes messages whose bodies count from 1.
func (n *node) fill(name string, count int) {
	n.t.Helper()
	sink := newOutcomes()
	p := n.session.NewPublisher(sink)
	for i := 1; i <= count; i++ {
		must(n.t, p.Publish(n.t.Context(), to("", name, fmt.Sprint(i)), new(amqp.Properties), false, uint64(i)))
	}
	p.Flush()
	sink.want(n.t, slices.Repeat([]bool{true}, count)...)
}

// wantReady asks through the queue's link, so it counts all that has been flushed before.
func (n *node) wantReady(name string, want int) {
	n.t.Helper()
	declared, err := n.session.DeclareQueue(n.t.Context(), core.QueueSpec{Name: name, Passive: true})
	if must(n.t, err); int(declared.Messages) != want {
		n.t.Fatalf("%s has %d messages ready, want %d", name, declared.Messages, want)
	}
}

func to(exchange, key, body string) *message.Message {
	return &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Body: []byte(body)}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("no %T came", value)
	}
	return value
}

// client is a clients.Client that records what it is told.
type client struct {
	blocked chan string
	closed  chan error
}

func newClient() *client { return &client{make(chan string, 8), make(chan error, 8)} }

func (*client) Protocol() string           { return "test" }
func (*client) Describe() admin.Connection { return admin.Connection{} }
func (*client) Count(*clients.Tally)       {}
func (c *client) Blocked(reason string)    { c.blocked <- reason }
func (c *client) Close(why error)          { c.closed <- why }
