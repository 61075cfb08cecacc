package shard

import (
	"time"

	"github.com/warrenmq/warren/internal/meter"
)

// Run is the outcome of the publishes tagged First to Last, both included.
type Run struct {
	First, Last uint64
	OK          bool
	// Refused says that a queue turned them down. If neither is set, their fate is unknown.
	Refused bool
}

// Publisher is one source of messages, such as a channel. It may publish on many
// links, from one goroutine at a time.
type Publisher struct {
	// Confirm answers each tag once, in the order of that link's publishes. The
	// slice is valid during the call.
	Confirm func(runs []Run)

	sent int // Weight, since its last Wait.
}

// tagRun says that the publishes of a batch from index on have consecutive tags.
type tagRun struct {
	publisher    *Publisher
	tag          uint64
	index, count int
}

type indexRange struct{ first, last int }

func (b *batch) tagNext(p *Publisher, tag uint64) {
	index := b.Publishes()
	if n := len(b.tags); n > 0 {
		if last := &b.tags[n-1]; last.publisher == p && last.index+last.count == index && last.tag+uint64(last.count) == tag {
			last.count++
			return
		}
	}
	b.tags = append(b.tags, tagRun{p, tag, index, 1})
}

// confirmer tells publishers the outcome of their publishes, in as few runs as it can.
type confirmer struct {
	meter *meter.Node
	runs  []Run
}

// confirm answers the tags of batches that were applied, or else given up, and recycles them.
func (c *confirmer) confirm(batches []*batch, applied bool) {
	var to *Publisher
	for _, b := range batches {
		if applied && b.Publishes() > 0 {
			c.meter.Confirm.Observe(time.Since(b.sealed).Seconds())
		}
		refused := b.refused
		for _, run := range b.tags {
			if run.publisher != to {
				c.tell(to)
				to = run.publisher
			}
			refused = c.addRuns(run, refused, applied)
		}
		b.recycle()
	}
	c.tell(to)
}

// addRuns splits run around the refused ranges, which ascend, and returns those
// that may touch later runs.
func (c *confirmer) addRuns(run tagRun, refused []indexRange, applied bool) []indexRange {
	for at, end := run.index, run.index+run.count; at < end; {
		for len(refused) > 0 && refused[0].last < at {
			refused = refused[1:]
		}
		stop, hit := end, false
		switch {
		case len(refused) == 0:
		case refused[0].first <= at:
			stop, hit = min(end, refused[0].last+1), true
		default:
			stop = min(end, refused[0].first)
		}
		next := Run{run.tag + uint64(at-run.index), run.tag + uint64(stop-1-run.index), applied && !hit, hit}
		if n := len(c.runs); n > 0 && c.runs[n-1].LeadsTo(next) {
			c.runs[n-1].Last = next.Last
		} else {
			c.runs = append(c.runs, next)
		}
		at = stop
	}
	return refused
}

// LeadsTo reports whether next continues the run with the same outcome.
func (r Run) LeadsTo(next Run) bool {
	return r.Last+1 == next.First && r.OK == next.OK && r.Refused == next.Refused
}

func (c *confirmer) tell(p *Publisher) {
	if len(c.runs) > 0 {
		p.Confirm(c.runs)
		c.runs = c.runs[:0]
	}
}
