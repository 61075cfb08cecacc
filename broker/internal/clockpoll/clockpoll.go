// Package clockpoll tells a node the time of day that a majority of its cluster agrees on,
// so that one wrong clock moves no timer. It sets no clock.
//
// Invariant: between two polls the agreed time moves only with elapsed time. A poll moves
// it forward only as far as a majority says that it is at least so late, and back only as
// far as a majority says that it is no later.
package clockpoll

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	interval      = 8 * clock.Beat
	answerTimeout = time.Second
	// firstRetry is the pause between polls while the node's start waits for one.
	firstRetry = 20 * time.Millisecond
	// worthWarning is the skew from which a node says that its own clock is wrong.
	worthWarning = time.Second
)

// ErrCannotTell is what Ask returns for a node of a release that does not answer polls.
// It is counted as agreeing with this one.
var ErrCannotTell = errors.New("the node does not tell its time")

// Answer is what a node says when it is asked for the time.
type Answer struct {
	Wall time.Time
	// Agreed is the Now of its own Poll, once that has started.
	Agreed *clock.Range
}

// Options configure a Poll.
type Options struct {
	Self  string
	Clock clock.Clock
	// Members names all nodes, and those of them whose majority decides.
	Members func() (all, voters []string)
	// Ask reads another node's clocks.
	Ask func(ctx context.Context, node string) (Answer, error)
	Log *slog.Logger
}

// Poll is one node's view of its cluster's clocks. Now and Skew are safe for concurrent
// use, once Start has succeeded.
type Poll struct {
	options Options
	latest  atomic.Pointer[result]
	again   wake.Signal
}

// result is the outcome of one poll. All its times are taken back to when Elapsed was 0,
// so that readings from different moments can be compared.
type result struct {
	agreed clock.Range
	skews  map[string]time.Duration
}

// Start returns once a majority has answered for the first time.
func Start(ctx context.Context, o Options) (*Poll, error) {
	p := &Poll{options: o, again: wake.NewSignal()}
	explain := time.AfterFunc(interval, func() { o.Log.Warn("Waiting for a majority of the nodes to tell the time") })
	defer explain.Stop()
	for p.poll(ctx); p.latest.Load() == nil; p.poll(ctx) {
		if !clock.Sleep(ctx, firstRetry) {
			return nil, context.Cause(ctx)
		}
	}
	return p, nil
}

// Run polls until ctx ends.
func (p *Poll) Run(ctx context.Context) {
	for clock.SleepOrWake(ctx, clock.UntilBeat(interval), p.again) {
		p.poll(ctx)
	}
}

// Now returns the agreed time. That is this node's own for as long as the majority bears it out.
func (p *Poll) Now() clock.Range {
	own, last := p.options.Clock.Now().Round(0), p.latest.Load()
	agreed := last.agreed.Add(p.options.Clock.Elapsed())
	skew := own.Sub(agreed.Middle())
	if skew.Abs() <= clock.Tolerance && agreed.AtMost.Sub(agreed.AtLeast) <= 2*clock.Tolerance {
		return clock.At(own)
	}
	if (skew - last.skews[p.options.Self]).Abs() > clock.Tolerance {
		p.again.Raise() // The clock has been set, perhaps on every node.
	}
	return agreed
}

// Skew returns how far a node's clock was ahead of the agreed time at the last poll, if it answered.
func (p *Poll) Skew(node string) (time.Duration, bool) {
	skew, answered := p.latest.Load().skews[node]
	return skew, answered
}

func (p *Poll) poll(ctx context.Context) {
	all, voters := p.options.Members()
	readings, cannotTell, known := p.readClocks(ctx, all)
	var votes []clock.Range
	for _, name := range voters {
		if reading, ok := readings[name]; ok {
			votes = append(votes, reading)
		} else if cannotTell[name] {
			votes = append(votes, readings[p.options.Self])
		}
	}
	last := p.latest.Load()
	agreed, decided := majority(votes, len(voters)/2+1)
	switch {
	case last == nil && !decided:
		return
	case last == nil:
		// The nodes that have kept running know the time better than two clocks that disagree.
		for _, k := range known {
			agreed = within(agreed, k)
		}
		last = &result{}
	case !decided:
		agreed = last.agreed
	default:
		agreed = within(agreed, last.agreed)
	}
	next := &result{agreed: agreed, skews: map[string]time.Duration{}}
	for name, reading := range readings {
		next.skews[name] = reading.Middle().Sub(agreed.Middle())
	}
	p.latest.Store(next)
	p.logChange(last.skews[p.options.Self], next.skews[p.options.Self])
}

// within moves a range no further than is needed to lie within bounds.
func within(bounds, r clock.Range) clock.Range {
	return clock.Range{AtLeast: bounds.Nearest(r.AtLeast), AtMost: bounds.Nearest(r.AtMost)}
}

// readClocks asks all nodes at once. A reading is a range, as the answer was given at some
// moment of the call. known holds the times that they have agreed on.
func (p *Poll) readClocks(ctx context.Context, nodes []string) (readings map[string]clock.Range, cannotTell map[string]bool, known []clock.Range) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	o := &p.options
	readings = map[string]clock.Range{o.Self: clock.At(o.Clock.Now().Round(0)).Add(-o.Clock.Elapsed())}
	cannotTell = map[string]bool{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, name := range nodes {
		if name == o.Self {
			continue
		}
		calls.Go(func() {
			asked := o.Clock.Elapsed()
			said, err := o.Ask(ctx, name)
			heard := o.Clock.Elapsed()
			mu.Lock()
			defer mu.Unlock()
			if cannotTell[name] = errors.Is(err, ErrCannotTell); err == nil && heard-asked <= answerTimeout {
				readings[name] = clock.Range{AtLeast: said.Wall.Add(-heard), AtMost: said.Wall.Add(-asked)}
				if a := said.Agreed; a != nil {
					known = append(known, clock.Range{AtLeast: a.AtLeast.Add(-heard), AtMost: a.AtMost.Add(-asked)})
				}
			}
		})
	}
	calls.Wait()
	return readings, cannotTell, known
}

// majority returns the latest time that enough votes have reached, and the earliest that enough have not passed.
func majority(votes []clock.Range, enough int) (agreed clock.Range, decided bool) {
	if len(votes) < enough {
		return agreed, false
	}
	slices.SortFunc(votes, func(a, b clock.Range) int { return b.AtLeast.Compare(a.AtLeast) })
	agreed.AtLeast = votes[enough-1].AtLeast
	slices.SortFunc(votes, func(a, b clock.Range) int { return a.AtMost.Compare(b.AtMost) })
	agreed.AtMost = votes[enough-1].AtMost
	return agreed, true
}

func (p *Poll) logChange(was, now time.Duration) {
	switch wrong := now.Abs() >= worthWarning; {
	case wrong && was.Abs() < worthWarning:
		p.options.Log.Warn("This node's clock differs from the cluster's; queues go by the majority", "ahead_by", now.Round(time.Millisecond))
	case !wrong && was.Abs() >= worthWarning:
		p.options.Log.Info("This node's clock agrees with the cluster's again")
	}
}
