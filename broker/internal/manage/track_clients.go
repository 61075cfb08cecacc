package manage

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// watchTime is how long single connections and channels go on being sampled
// after someone has looked at them.
const watchTime = 5 * time.Minute

// clientTracker remembers what this node's clients do.
type clientTracker struct {
	mu          sync.Mutex
	flow, churn *stats.Table[struct{}]
	vhosts      *stats.Table[string]
	exchanges   *stats.Table[admin.Ref]
	// published is the node's count of publishes when exchanges were last read.
	published uint64

	connections, channels *stats.Table[string]
	watchedUntil          time.Time
}

func (t *clientTracker) init(h *stats.History) {
	width := len(clientCounters())
	t.flow = stats.NewTable[struct{}](h, width, stats.Always)
	t.churn = stats.NewTable[struct{}](h, len(churnCounters()), stats.Always)
	t.vhosts = stats.NewTable[string](h, width, stats.Budgeted)
	t.exchanges = stats.NewTable[admin.Ref](h, 2, stats.RatesOnly)
	t.connections = stats.NewTable[string](h, 2, stats.RatesOnly)
	t.channels = stats.NewTable[string](h, width, stats.RatesOnly)
}

func (m *Manager) sampleClients(now time.Time, thin bool) {
	t := &m.clients
	t.mu.Lock()
	defer t.mu.Unlock()
	if totals := m.noteTotals(); totals.Published != t.published || thin {
		t.published = totals.Published
		m.noteExchanges()
	}
	if now.Before(t.watchedUntil) {
		m.noteConnections(false)
		m.noteChannels(false)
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

// noteTotals returns the totals of both protocols.
func (m *Manager) noteTotals() amqp091.Totals {
	t, totals, meter := &m.clients, m.amqp.Totals(), m.settings.Meter
	if m.streams != nil {
		s := m.streams.Metrics()
		totals.Published += uint64(s.Received)
		totals.Confirmed += uint64(s.Confirmed)
		totals.DeliveredNoAck += uint64(s.Deliveries["stream"].ConsumeAutoAck + s.Deliveries["stream"].ConsumeManualAck)
		totals.ConnectionsOpened += uint64(s.ConnectionsOpened)
		totals.ConnectionsClosed += uint64(s.ConnectionsClosed)
		totals.Connections += int(s.ConnectionsOpened - s.ConnectionsClosed)
		totals.Consumers += int(s.Consumers)
	}
	t.flow.Put(struct{}{}, clientRow(totals.Counts), false, nil)
	t.churn.Put(struct{}{}, signed(totals.ConnectionsOpened, totals.ConnectionsClosed, totals.ChannelsOpened, totals.ChannelsClosed,
		meter.QueuesDeclared.Load(), meter.QueuesCreated.Load(), meter.QueuesDeleted.Load()), false, nil)
	replace(t.vhosts, func() {
		for name, counts := range totals.VHosts {
			t.vhosts.Put(name, clientRow(counts), false, nil)
		}
	})
	return totals
}

func (m *Manager) noteExchanges() {
	table := m.clients.exchanges
	replace(table, func() {
		for _, x := range m.amqp.Exchanges() {
			table.Put(admin.Ref{Name: x.Name, VHost: x.VHost}, signed(x.In, x.Out), false, nil)
		}
	})
}

func (m *Manager) noteConnections(baseline bool) []admin.Connection {
	table, connections := m.clients.connections, m.localConnections()
	replace(table, func() {
		for i := range connections {
			table.Put(connections[i].Name, []int64{connections[i].Received, connections[i].Sent}, baseline, nil)
		}
	})
	return connections
}

func (m *Manager) noteChannels(baseline bool) []amqp091.ChannelInfo {
	table, channels := m.clients.channels, m.amqp.Channels()
	replace(table, func() {
		for i := range channels {
			table.Put(channels[i].Name, clientRow(channels[i].Counts), baseline, nil)
		}
	})
	return channels
}

// watch starts or prolongs the sampling of connections and channels. Their
// rates begin at 0, as nothing is known of the time before.
func (m *Manager) watch(now time.Time) {
	if m.clients.watchedUntil.IsZero() {
		m.noteConnections(true)
		m.noteChannels(true)
	}
	m.clients.watchedUntil = now.Add(watchTime)
}

type exchangeCounts struct {
	admin.Ref
	stats.Reading
}

// askExchanges takes the exchanges of interest, or none for all.
func askExchanges() question[[]admin.Ref, []exchangeCounts] {
	return question[[]admin.Ref, []exchangeCounts]{"exchanges", func(m *Manager, _ context.Context, refs []admin.Ref) (counts []exchangeCounts) {
		t, now := &m.clients, m.now()
		t.mu.Lock()
		defer t.mu.Unlock()
		if m.noteExchanges(); refs == nil {
			for ref := range t.exchanges.Keys() {
				refs = append(refs, ref)
			}
		}
		for _, ref := range refs {
			counts = append(counts, exchangeCounts{ref, t.exchanges.Read(ref, now)})
		}
		return counts
	}}
}

// AddExchangeStats implements admin.Routing.
func (m *Manager) AddExchangeStats(ctx context.Context, exchanges []admin.Exchange) {
	var refs []admin.Ref
	if len(exchanges) <= queuesAtOnce {
		for _, x := range exchanges {
			refs = append(refs, x.Ref)
		}
	}
	sums := map[admin.Ref]stats.Reading{}
	for _, counts := range askExchanges().askAll(ctx, m, m.survey(ctx), refs) {
		for _, c := range counts {
			sum := sums[c.Ref]
			sum.Add(c.Reading)
			sums[c.Ref] = sum
		}
	}
	for i := range exchanges {
		exchanges[i].Flow = sampleTimes{}.flowIfAny(sums[exchanges[i].Ref], 0, []string{"publish_in", "publish_out"})
	}
}
