package manage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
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
	core     *core.Core
	registry *clients.Registry
	meter    *meter.Node
	clock    clock.Clock

	mu          sync.Mutex
	flow, churn *stats.Table[struct{}]
	vhosts      *stats.Table[string]
	exchanges   *stats.Table[admin.Ref]
	// published is the node's count of publishes when exchanges were last read.
	published uint64

	connections, channels *stats.Table[string]
	watchedUntil          time.Time
}

func newClientTracker(c *core.Core, registry *clients.Registry, s *settings.Settings, h *stats.History) *clientTracker {
	width := len(clientCounters)
	return &clientTracker{
		core: c, registry: registry, meter: s.Meter, clock: s.Clock,
		flow:        stats.NewTable[struct{}](h, width, stats.Always),
		churn:       stats.NewTable[struct{}](h, len(churnCounters), stats.Always),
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
		t.noteClients(false, true)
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

// The note methods need the tracker's lock.

func (t *clientTracker) noteTotals() *clients.Totals {
	totals := t.registry.Totals()
	t.flow.Put(struct{}{}, clientRow(&totals.Counts), false, nil)
	t.churn.Put(struct{}{}, signed(totals.ConnectionsOpened, totals.ConnectionsClosed, totals.ChannelsOpened, totals.ChannelsClosed,
		t.meter.QueuesDeclared.Load(), t.meter.QueuesCreated.Load(), t.meter.QueuesDeleted.Load()), false, nil)
	t.vhosts.BeginRound()
	for name, tally := range totals.VHosts {
		t.vhosts.Put(name, clientRow(&tally.Counts), false, nil)
	}
	t.vhosts.EndRound()
	return totals
}

func (t *clientTracker) noteExchanges() {
	t.exchanges.BeginRound()
	for _, x := range t.core.ExchangeCounts() {
		t.exchanges.Put(admin.Ref{Name: x.Name, VHost: x.VHost}, signed(x.In, x.Out), false, nil)
	}
	t.exchanges.EndRound()
}

// noteClients samples and returns the connections and, if asked to, their channels.
func (t *clientTracker) noteClients(baseline, withChannels bool) (all []client) {
	connections := t.registry.Connections()
	t.connections.BeginRound()
	for _, c := range connections {
		info := c.Describe()
		t.connections.Put(info.Name, []int64{info.Received, info.Sent}, baseline, nil)
		all = append(all, client{Connection: info})
	}
	t.connections.EndRound()
	if !withChannels {
		return all
	}
	t.channels.BeginRound()
	for i, c := range connections {
		if lister, ok := c.Client().(clients.ChannelLister); ok {
			for _, channel := range lister.Channels(&all[i].Connection) {
				t.channels.Put(channel.Name, clientRow(&channel.Counts), baseline, nil)
				all[i].Channels = append(all[i].Channels, channel.Channel)
			}
		}
	}
	t.channels.EndRound()
	return all
}

// clientRow is what a channel, or all the clients of a node or a vhost, have done.
func clientRow(n *clients.Counts) []int64 {
	d := n.Deliveries.Sum()
	return signed(n.Published, n.Confirmed, n.Returned, n.Dropped, d.Delivered+d.DeliveredNoAck+d.Got+d.GotNoAck,
		d.Delivered, d.DeliveredNoAck, d.Got, d.GotNoAck, d.GotEmpty, d.Redelivered, d.Acked)
}

// watch starts or prolongs the sampling of connections and channels. Their
// rates begin at 0, as nothing is known of the time before.
func (t *clientTracker) watch(now time.Time) {
	if t.watchedUntil.IsZero() {
		t.noteClients(true, true)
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

func (c client) consumes(queue string) bool {
	return slices.ContainsFunc(c.Channels, func(channel admin.Channel) bool {
		return slices.ContainsFunc(channel.Consumers, func(consumer admin.Consumer) bool { return consumer.Queue.Name == queue })
	})
}

func (t *clientTracker) readClients(_ context.Context, query admin.ClientQuery) (found []client) {
	now := t.clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watch(now)
	for _, c := range t.noteClients(false, query.Channels) {
		info := &c.Connection
		if !selects(query, *info) || query.Queue != "" && !c.consumes(query.Queue) {
			continue
		}
		traffic := t.connections.Read(info.Name, now)
		info.ReceivedDetails, info.SentDetails = sampleTimes{}.details(traffic, forCounters, 0), sampleTimes{}.details(traffic, forCounters, 1)
		for i, channel := range c.Channels {
			c.Channels[i].Flow = sampleTimes{}.flowIfAny(t.channels.Read(channel.Name, now), 0, clientCounters)
		}
		found = append(found, c)
	}
	return found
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
			sum.Objects = admin.ObjectTotals{Consumers: int64(all.Consumers)}
			countOpen(&sum.Objects, &all.Tally)
		} else if request.CountClients {
			sum.Objects.Consumers = sum.Depth.Value(colConsumers)
			for vhost, tally := range all.VHosts {
				if scope.Has(vhost) {
					countOpen(&sum.Objects, tally)
				}
			}
		}
	}
}

func countOpen(objects *admin.ObjectTotals, t *clients.Tally) {
	objects.Connections += int64(t.ConnectionsOpened - t.ConnectionsClosed)
	objects.Channels += int64(t.ChannelsOpened - t.ChannelsClosed)
}
