package queue

import (
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const never = int64(math.MaxInt64)

// maxTombstones is how many deleted queues are remembered, so that a node which
// has not heard of a deletion yet cannot bring the queue back.
const maxTombstones = 16384

// Machine is the state of all queues and streams of one shard.
type Machine struct {
	store   *Store
	formats Formats

	featureLevel feature.Level

	now        int64  // The latest time in any entry: it never goes back.
	ahead      int64  // By how much now exceeds the time of day.
	ledSince   int64  // When the present leader took over.
	counter    uint64 // Orders arrivals of consumers, their turns, and returns.
	queues     map[wire.ID]*queue
	epochs     map[uint64]*epoch // By node.
	ending     []*epoch          // Those that have ended and still have consumers.
	timers     heap[*queue]
	jobs       heap[*job]
	marked     map[*level]struct{} // Levels whose delivery mark is set.
	tombstones []wire.ID           // Oldest first.
	buried     map[wire.ID]struct{}
	keys       *keyset.Index // The deduplication keys of all queues.
	polled     []*queue      // Those that have a poller, by id.
	unpacker   unpacker
	damage     damage
	stateLimit int64 // The lowest of the epochs', or 0.

	// These are no part of the state.
	capture      *Capture // The latest.
	captures     uint32
	savingQueues *codec.MapCapture[wire.ID, *queue]
	changed      []*queue // Since they were last measured.
	footprint    int64

	// The rest lives for one entry.
	applying         bool
	leading          bool
	err              error
	bounded          bool // All work counts against the effort.
	effort, oddCost  int
	result           Result
	reporting        []*epoch
	dirtyDispatchers []*dispatcher
	dirtyPools       []*pool
	incoming         message.Message // The publish being applied.
	loaded           message.Message // The message last read from a lane.
	scratch          []byte
}

// NewMachine returns an empty machine that keeps its messages in store.
func NewMachine(store *Store, formats Formats) *Machine {
	return &Machine{
		store:        store,
		formats:      formats,
		featureLevel: feature.First,
		queues:       map[wire.ID]*queue{},
		epochs:       map[uint64]*epoch{},
		marked:       map[*level]struct{}{},
		buried:       map[wire.ID]struct{}{},
		keys:         newKeyIndex(store),
	}
}

// SetLeading says whether Apply builds reports and notices. It changes no state.
func (m *Machine) SetLeading(leading bool) { m.leading = leading }

// NextWake returns when an entry is next needed, in Unix milliseconds. A time in the
// past means at once.
func (m *Machine) NextWake() (int64, bool) {
	if len(m.jobs) > 0 {
		return 0, true
	}
	if step, merging := m.keys.NextStep(); merging && (len(m.timers) == 0 || step < m.timers[0].wake) {
		return step, true
	}
	if len(m.timers) == 0 {
		return 0, false
	}
	return m.timers[0].wake, true
}

// Quiet reports whether a crash now would flag only what was really delivered. If
// not, AppendQuiesce makes it so.
func (m *Machine) Quiet() bool { return len(m.marked) == 0 }

// Trim lets go of buffers that only a busy machine needs.
func (m *Machine) Trim() {
	m.unpacker = unpacker{}
	if m.capture != nil && m.capture.Ended() {
		m.capture = nil
	}
	m.result, m.scratch, m.incoming, m.loaded = Result{}, nil, message.Message{}, message.Message{}
	for _, ep := range m.epochs {
		ep.report, ep.repeats = nil, wire.Repeats{}
	}
}

// Apply applies one entry, and keeps no reference to it. After an error the machine
// is unusable: the entry was unreadable, or a message could not be read back.
func (m *Machine) Apply(entry []byte) (Result, error) {
	m.result = Result{Reports: m.result.Reports[:0], Notices: m.result.Notices[:0]}
	m.applying = true
	in := codec.NewReader(entry)
	m.setTime(wire.ReadEntryTime(&in))
	m.bounded, m.effort, m.oddCost = m.safekeeping(), effortPerEntry, 0
	// Jobs and timers wait for a recovery, or they would deliver to consumers that are gone, and
	// for a new leader, or they would expire queues for the time that there was none.
	if items := entry[len(entry)-in.Len():]; len(items) == 0 || items[0] != wire.ItemRecovered && items[0] != wire.ItemNewLeader && items[0] != wire.ItemLostTail {
		m.runJobs()
		m.effort = effortPerEntry
		m.runTimers()
		m.effort = effortPerEntry
	}
	for in.Len() > 0 && m.err == nil {
		m.applyItem(&in)
		m.dispatchDirty()
	}
	if m.check(in.Err()); m.damage.holding {
		m.removeLost()
	}
	m.tellPollers()
	m.finishReports()
	m.unpacker.tidy(m.now)
	m.applying = false
	return m.result, m.err
}

func (m *Machine) applyItem(in *codec.Reader) {
	kind := in.Byte()
	from := wire.Epoch{Node: in.Uint(), ID: in.Uint()}
	sequence, seen, commands := in.Uint(), in.Uint(), in.Bytes()
	if in.Err() != nil {
		return
	}
	switch kind {
	case wire.ItemBatch:
		m.applyBatch(from, sequence, seen, commands)
	case wire.ItemResume:
		m.resume(from, sequence, seen)
	case wire.ItemEndEpoch:
		if ep := m.epochs[from.Node]; ep != nil && ep.ID == from.ID {
			ep.end(nodeSilent)
		}
	case wire.ItemRecovered:
		m.recover()
	case wire.ItemNewLeader:
		m.ledSince = m.now
	case wire.ItemLostTail:
		m.raiseLevelTo(feature.Safekeeping) // A snapshot of the first level cannot hold all that this flags.
		m.flagAllDelivered()
	case wire.ItemQuiesce:
		m.clearMarks()
	case wire.ItemLoss, wire.ItemVerdict, wire.ItemAcknowledgeLosses:
		m.applyDamageItem(kind, commands)
	default:
		in.Fail(fmt.Errorf("%w: unknown item %d in a log entry", codec.ErrMalformed, kind))
	}
}

// check keeps the first error, and reports whether err is nil.
func (m *Machine) check(err error) bool {
	if err != nil && m.err == nil && !m.isLost(err) {
		m.err = err
	}
	return err == nil
}

func (m *Machine) nextCount() uint64 {
	m.counter++
	return m.counter
}

// living returns the queue, unless it is unknown or deleted.
func (m *Machine) living(id wire.ID) *queue {
	if q := m.find(id); q != nil && !q.deleted {
		return q
	}
	return nil
}

func (m *Machine) bury(id wire.ID) {
	if _, known := m.buried[id]; known {
		return
	}
	m.buried[id] = struct{}{}
	if m.tombstones = append(m.tombstones, id); len(m.tombstones) > maxTombstones {
		delete(m.buried, m.tombstones[0])
		m.tombstones = m.tombstones[1:]
	}
}

func (m *Machine) runTimers() {
	m.check(m.keys.Tend(m.now))
	for len(m.timers) > 0 && m.timers[0].wake <= m.now && m.effort > 0 && m.err == nil {
		m.timers[0].beforeChange()
		m.timers[0].tick()
		m.effort--
		m.dispatchDirty()
	}
}

// dispatchDirty hands out what settling has freed. It is put off until a run of
// settles has ended, so that a closing channel's messages do not go to its own
// other consumers.
func (m *Machine) dispatchDirty() {
	for len(m.dirtyPools)+len(m.dirtyDispatchers) > 0 {
		for _, p := range m.dirtyPools {
			p.reopen()
		}
		for i := 0; i < len(m.dirtyDispatchers); i++ { // Dispatching can add more.
			d := m.dirtyDispatchers[i]
			d.dirty = false
			d.queue.beforeChange()
			d.dispatch()
			d.queue.afterDispatch(d)
		}
		clear(m.dirtyDispatchers)
		m.dirtyDispatchers = m.dirtyDispatchers[:0]
		m.dirtyPools = slices.DeleteFunc(m.dirtyPools, func(p *pool) bool { return !p.goesOn() })
	}
}

func (m *Machine) notify(q *queue, kind NoticeKind, reason message.Reason) {
	if !m.leading {
		return
	}
	if n := len(m.result.Notices); n > 0 {
		if last := &m.result.Notices[n-1]; last.Kind == kind && last.Queue == q.id && last.Reason == reason {
			last.Count++
			return
		}
	}
	m.result.Notices = append(m.result.Notices, Notice{kind, q.id, q.config.VHost, q.config.Name, q.config.DelayQueue, reason, 1})
}
