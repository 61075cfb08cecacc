package core

import (
	"math"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// paceInterval is how often a client's pace is measured while it is read ahead for. It is
	// granted about as many messages as it gets through in this time.
	paceInterval = 50 * time.Millisecond
	// mostReadAhead bounds the messages that are read ahead, unless twice the prefetch is more.
	mostReadAhead = 512
	// restIntervals is how long a client that has no use for its grant keeps it.
	restIntervals = 10
	// What waits at one check of its age must have left by the next.
	intervalsPerAgeCheck = 4
)

// grant is read-ahead that is under way: the messages that wait, and how many to have.
type grant struct {
	size   int
	held   wire.Deliveries
	popped wire.Event // It is kept here because a sink's argument cannot live on the stack.
	config *wire.Config
	lowest uint8  // The lowest priority that has waited here.
	newest uint64 // The last delivery that has.
	due    uint64 // The one that must have left by the next age check.

	timer             clock.Timer
	intervals, rested int
	// These are the times of the last two age checks. All that waits here arrived after the earlier one.
	checkedAt, checkedBefore time.Duration
	// steps counts the client's acks or gets since the last measurement, and before that.
	steps, stepsBefore int
	ranDry             bool // It has had to wait since the last measurement.
}

func (g *grant) keep(e *wire.Event) {
	g.held.Push(e)
	g.newest, g.lowest = e.Delivery, min(g.lowest, g.config.Priority(&e.Message))
}

// next returns the oldest, which is valid until the next call.
func (g *grant) next() *wire.Event {
	g.held.Pop(&g.popped)
	return &g.popped
}

func (r *readAhead) begin(size int) {
	c, s, now := r.consumer, r.consumer.subscriber, r.now()
	g := &grant{size: size, config: new(c.queue.Config()), lowest: math.MaxUint8, checkedAt: now, checkedBefore: now}
	r.grant, g.timer = g, s.session.core.clock.AfterFunc(paceInterval, func() { r.measure(g) })
	if s.granted == nil {
		s.granted = map[wire.ID][]*readAhead{}
	}
	s.granted[c.queue.ID] = append(s.granted[c.queue.ID], r)
	s.anyGranted.Store(true)
}

func (r *readAhead) endGrant() {
	s, id := r.consumer.subscriber, r.consumer.queue.ID
	r.grant.timer.Stop()
	r.grant = nil
	if s.granted[id] = slices.DeleteFunc(s.granted[id], func(other *readAhead) bool { return other == r }); len(s.granted[id]) == 0 {
		delete(s.granted, id)
	}
	s.anyGranted.Store(len(s.granted) > 0)
}

func (r *readAhead) measure(g *grant) {
	c, s := r.consumer, r.consumer.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.recallIfStale(); r.grant == g {
		if g.hoards(c.sent, r.now()) || g.rests(r.backlog) {
			r.recall()
		} else {
			r.resize()
			g.steps, g.stepsBefore, g.ranDry, r.backlog = 0, g.steps, false, false
			g.timer.Reset(paceInterval)
		}
	}
	s.links.flush()
}

// hoards reports whether messages wait here that the client will not get to soon.
func (g *grant) hoards(sent uint64, now time.Duration) bool {
	if g.intervals++; g.intervals%intervalsPerAgeCheck == 0 {
		if sent < g.due {
			return true
		}
		g.due, g.checkedAt, g.checkedBefore = g.newest, now, g.checkedAt
	}
	return g.held.Len() > intervalsPerAgeCheck*(g.steps+g.stepsBefore)
}

// rests reports whether the grant has been of no use for restIntervals.
func (g *grant) rests(backlog bool) bool {
	if g.rested++; g.steps > 0 && (backlog || g.held.Len() > 0) {
		g.rested = 0
	}
	return g.rested >= restIntervals
}

func (r *readAhead) resize() {
	c, g := r.consumer, r.grant
	needed := g.ranDry && r.backlog
	size := max(g.steps, g.size/2, leastReadAhead)
	if needed {
		size = max(size, 2*g.size)
	}
	size = min(size, max(mostReadAhead, 2*int(c.options.Prefetch)))
	// The shard may have ended the grant by itself, so one that is needed is said again.
	if c.poll == nil && (size != g.size || needed) {
		c.remote.ReadAhead(uint32(size))
		c.link.FlushSoon()
	}
	g.size = size
}

// recallIfStale is for a node that has stood still, or whose timers run late. What waited meanwhile may have expired.
func (r *readAhead) recallIfStale() {
	if r.grant != nil && r.now()-r.grant.checkedBefore > wire.LongestReadAhead*time.Millisecond {
		r.recall()
	}
}

// recallBefore comes before a publish of the session's own. Its queue would ask for what the message
// outranks, but the client's next ack or get could be quicker than that.
func (k *consuming) recallBefore(route *Route, m *message.Message) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range route.Targets {
		for _, q := range route.Targets[i].Refs {
			for _, r := range slices.Backward(k.granted[q.ID]) {
				// A get also says how many messages are left.
				if g := r.grant; r.consumer.poll != nil || g.held.Len() > 0 && g.config.Priority(m) > g.lowest {
					r.recall()
				}
			}
		}
	}
}
