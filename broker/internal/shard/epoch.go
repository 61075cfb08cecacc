package shard

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/wire"
)

// maxConfigured bounds an epoch's memory of queues, which includes deleted ones.
const maxConfigured = 1 << 19

// epoch is all that a link loses when the shard, or this node, gives up on the other.
type epoch struct {
	id uint64
	// established is set by the first report. No batch is sent before it, so an
	// epoch that is refused for its id is renumbered without loss.
	established bool
	seen        uint64 // The number of the last event that was handled.
	inReport    bool   // A report has been admitted, and its events are being handled.
	abandoned   uint64 // How many earlier epochs failed what was pending in them.

	clusterLevel func() feature.Level
	level        feature.Level // The one that the shard has been told of.

	batches    batches
	pacer      pacer
	requests   requests
	consumers  map[wire.ConsumerID]*Consumer
	configured map[wire.ID]uint64
	recent     queueVersion // The last hit in configured.
}

type queueVersion struct {
	id      wire.ID
	version uint64
}

// begin makes e a new, empty epoch.
func (e *epoch) begin(id uint64) {
	*e = epoch{
		id: id, abandoned: e.abandoned, clusterLevel: e.clusterLevel, level: feature.First,
		batches:    batches{open: newBatch()},
		requests:   requests{waiting: map[wire.RequestID]request{}, lastID: e.requests.lastID},
		consumers:  map[wire.ConsumerID]*Consumer{},
		configured: map[wire.ID]uint64{},
	}
}

// renewIfUnused leaves an epoch that has nothing to lose and that the shard may be
// about to end. Otherwise the first publish after the outage could be nacked with it.
func (e *epoch) renewIfUnused() {
	unused := len(e.batches.pending)+e.batches.open.Len()+len(e.requests.waiting)+len(e.consumers)+len(e.pacer.waiting) == 0
	if e.established && unused && !e.inReport {
		e.begin(e.id + 1)
	}
}

// commands returns the open batch, to add a command to. If the cluster's feature level has
// risen, that goes first, so the shard never meets a command of a level that it is below.
func (e *epoch) commands() *wire.Batch {
	b := &e.batches.open.Batch
	if level := e.clusterLevel(); level > e.level {
		e.level = level
		b.RaiseLevel(level)
	}
	b.Level = e.level
	return b
}

// configure adds a queue's configuration, unless the epoch has sent it or a later one.
func (e *epoch) configure(q *Queue) {
	wanted := queueVersion{q.ID, q.Version}
	if wanted == e.recent || q.Source == nil {
		return
	}
	e.recent = wanted
	if version, known := e.configured[q.ID]; known && version >= q.Version {
		return
	}
	if len(e.configured) >= maxConfigured {
		clear(e.configured)
	}
	e.configured[q.ID] = q.Version
	config := q.Source.Config()
	e.commands().Configure(q.ID, q.Version, &config)
}

// request adds the command of a request.
func (e *epoch) request(q *Queue, r request) {
	e.configure(q)
	r.build(e.commandsOn(q.ID), e.requests.expect(r))
}

// repeat adds a request's command again, if the request still waits.
func (e *epoch) repeat(id wire.RequestID) {
	r, waiting := e.requests.waiting[id]
	switch {
	case !waiting:
	case r.starts != nil && e.consumers[r.starts.id] == nil:
		e.commandsOn(r.starts.queue).Cancel(id, r.starts.id) // It was closed, and only needs a reply.
	default:
		r.build(e.commands(), id)
	}
}

// fail answers all that was pending in an epoch that the link has left.
func (e *epoch) fail(cause error, publishers *confirmer) {
	publishers.confirm(append(e.batches.pending, e.batches.open), false)
	for _, id := range slices.Sorted(maps.Keys(e.requests.waiting)) {
		r := e.requests.waiting[id]
		if r.starts != nil {
			delete(e.consumers, r.starts.id)
		}
		if r.done != nil {
			r.done(wire.Reply{}, cause)
		}
	}
	for _, c := range e.consumers {
		c.receiver.Ended(End{Reason: Lost, Err: cause})
	}
}
