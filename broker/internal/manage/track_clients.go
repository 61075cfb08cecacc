package manage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/internal/settings"
)

// watchTime is how long single connections and channels go on being sampled
// after someone has looked at them.
const watchTime = 5 * time.Minute

// clientTracker remembers what this node's clients do.
type clientTracker struct {
	node    string
	servers *protocolServers
	meter   *meter.Node
	clock   clock.Clock

	mu          sync.Mutex
	flow, churn *stats.Table[struct{}]
	vhosts      *stats.Table[string]
	exchanges   *stats.Table[admin.Ref]
	// published is the node's count of publishes when exchanges were last read.
	published uint64

	connections, channels *stats.Table[string]
	watchedUntil          time.Time
}

func newClientTracker(node string, servers *protocolServers, s *settings.Settings, h *stats.History) *clientTracker {
	width := len(clientCounters())
	return &clientTracker{
		node: node, servers: servers, meter: s.Meter, clock: s.Clock,
		flow:        stats.NewTable[struct{}](h, width, stats.Always),
		churn:       stats.NewTable[struct{}](h, len(churnCounters()), stats.Always),
		vhosts:      stats.NewTable[string](h, width, stats.Budgeted),
		exchanges:   stats.NewTable[admin.Ref](h, 2, stats.RatesOnly),
		connections: stats.NewTable[string](h, 2, stats.RatesOnly),
		channels:    stats.NewTable[string](h, width, stats.RatesOnly),
	}
}

func (t *clientTracker) sample(now time.Time, thin bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if totals := t.noteTotals(); totals.Published != t.published || thin {
		t.published = totals.Published
		t.noteExchanges()
	}
	if now.Before(t.watchedUntil) {
		t.noteConnections(false)
		t.noteChannels(false)
	} else if !t.watchedUntil.IsZero() {
		t.watchedUntil = time.Time{}
		t.connections.Clear()
		t.channels.Clear()
	}
	if thin {
		t.vhosts.Thin()
		t.exchanges.Thin()
	}
}

// replace puts all that a table should hold.
func replace[K comparable](table *stats.Table[K], put func()) {
	_ = table.Replace(func() error { put(); return nil })
}

// The note methods need the tracker's lock.

func (t *clientTracker) noteTotals() amqp091.Totals {
	totals := t.servers.totals()
	t.flow.Put(struct{}{}, clientRow(totals.Counts), false, nil)
	t.churn.Put(struct{}{}, signed(totals.ConnectionsOpened, totals.ConnectionsClosed, totals.ChannelsOpened, totals.ChannelsClosed,
		t.meter.QueuesDeclared.Load(), t.meter.QueuesCreated.Load(), t.meter.QueuesDeleted.Load()), false, nil)
	replace(t.vhosts, func() {
		for name, counts := range totals.VHosts {
			t.vhosts.Put(name, clientRow(counts), false, nil)
		}
	})
	return totals
}

func (t *clientTracker) noteExchanges() {
	table := t.exchanges
	replace(table, func() {
		for _, x := range t.servers.amqp.Exchanges() {
			table.Put(admin.Ref{Name: x.Name, VHost: x.VHost}, signed(x.In, x.Out), false, nil)
		}
	})
}

func (t *clientTracker) noteConnections(baseline bool) []admin.Connection {
	table, connections := t.connections, t.servers.connections()
	replace(table, func() {
		for i := range connections {
			table.Put(connections[i].Name, []int64{connections[i].Received, connections[i].Sent}, baseline, nil)
		}
	})
	return connections
}

func (t *clientTracker) noteChannels(baseline bool) []amqp091.ChannelInfo {
	table, channels := t.channels, t.servers.amqp.Channels()
	replace(table, func() {
		for i := range channels {
			table.Put(channels[i].Name, clientRow(channels[i].Counts), baseline, nil)
		}
	})
	return channels
}

// watch starts or prolongs the sampling of connections and channels. Their
// rates begin at 0, as nothing is known of the time before.
func (t *clientTracker) watch(now time.Time) {
	if t.watchedUntil.IsZero() {
		t.noteConnections(true)
		t.noteChannels(true)
	}
	t.watchedUntil = now.Add(watchTime)
}

type exchangeCounts struct {
	admin.Ref
	stats.Reading
}

// readExchanges takes the exchanges of interest, or none for all.
func (t *clientTracker) readExchanges(_ context.Context, refs []admin.Ref) (counts []exchangeCounts) {
	now := t.clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.noteExchanges(); refs == nil {
		refs = slices.Collect(t.exchanges.Keys())
	}
	for _, ref := range refs {
		counts = append(counts, exchangeCounts{ref, t.exchanges.Read(ref, now)})
	}
	return counts
}

// client carries between nodes what admin.Connection does not show.
type client struct {
	Connection admin.Connection `json:"connection"`
	Channels   []admin.Channel  `json:"channels,omitempty"`
}

func (t *clientTracker) readClients(_ context.Context, query admin.ClientQuery) (clients []client) {
	type channelKey struct {
		connection string
		number     int
	}
	consumers, consuming := map[channelKey][]amqp091.ConsumerInfo{}, map[string]bool{}
	if query.Channels {
		for _, c := range t.servers.amqp.Consumers() {
			key := channelKey{c.Connection, c.Channel}
			consumers[key] = append(consumers[key], c)
			consuming[c.Connection] = consuming[c.Connection] || c.Queue == query.Queue
		}
	}
	now, position := t.clock.Now(), map[string]int{}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watch(now)
	for _, c := range t.noteConnections(false) {
		if !selects(query, c.Name, c.VHost, c.User) || query.Queue != "" && !consuming[c.Name] {
			continue
		}
		traffic := t.connections.Read(c.Name, now)
		c.ReceivedDetails, c.SentDetails = sampleTimes{}.details(traffic, forCounters, 0), sampleTimes{}.details(traffic, forCounters, 1)
		c.Node, c.Type = t.node, "network"
		c.ProvidedName, _ = c.ClientProperties["connection_name"].(string)
		position[c.Name], clients = len(clients), append(clients, client{Connection: c})
	}
	if !query.Channels {
		return clients
	}
	for _, info := range t.noteChannels(false) {
		if i, selected := position[info.Connection]; selected {
			channel := showChannel(&clients[i].Connection, &info, consumers[channelKey{info.Connection, info.Number}])
			channel.Flow = sampleTimes{}.flowIfAny(t.channels.Read(info.Name, now), 0, clientCounters())
			clients[i].Channels = append(clients[i].Channels, channel)
		}
	}
	return clients
}

// addTotals adds this node's clients to the sums for a request's scopes.
func (t *clientTracker) addTotals(request totalsRequest, now time.Time, sums []totals) {
	times := request.Times.lists()
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.noteTotals()
	for i, scope := range request.Scopes {
		sum := &sums[i]
		sum.Flow = readScope(scope, t.flow, t.vhosts, now, times)
		if scope.All {
			sum.Churn = t.churn.Read(struct{}{}, now, times...)
			sum.Objects = admin.ObjectTotals{Connections: int64(all.Connections), Channels: int64(all.Channels), Consumers: int64(all.Consumers)}
		} else if request.CountClients {
			sum.Objects.Consumers = sum.Depth.Value(colConsumers)
			for _, c := range t.servers.connections() {
				if scope.Has(c.VHost) {
					sum.Objects.Connections++
					sum.Objects.Channels += int64(c.ChannelCount)
				}
			}
		}
	}
}
