package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/clock"
)

// countsAge is how long RabbitMQ takes to count a quorum queue or a stream anew. By
// default it does so every five seconds.
const countsAge = 5500 * time.Millisecond

// awaitCounts returns once the source's counts are newer than a moment. Warren's always are.
func (m *migration) awaitCounts(ctx context.Context, since time.Time) error {
	if !m.overview.isWarren() {
		clock.Sleep(ctx, time.Until(since.Add(countsAge)))
	}
	return ctx.Err()
}

func (m *migration) reportFailures(queues []*sourceQueue) error {
	failures := 0
	for _, q := range queues {
		if q.problem != nil {
			failures++
			m.say("Failed: %s: %s", q, printable(q.problem.Error()))
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d queues failed", failures)
	}
	return nil
}

// reportRemainder looks at the source afresh, and fails if it has any message that Warren
// has not. It also removes the rescue queues that are no longer needed.
func (m *migration) reportRemainder(ctx context.Context, before []*sourceQueue) (err error) {
	if slices.ContainsFunc(before, (*sourceQueue).isQuorum) {
		err = m.awaitCounts(ctx, m.touched)
	}
	if err != nil || ctx.Err() != nil {
		return err
	}
	queues, err := m.list(ctx)
	if err != nil {
		return err
	}
	earlier := map[queueName]*sourceQueue{}
	for _, q := range before {
		earlier[q.queueName] = q
	}
	m.visit(ctx, slices.DeleteFunc(slices.Clone(queues), func(q *sourceQueue) bool { return !q.isQuorum() }), count)
	err = m.removeRescues(ctx, queues, earlier)
	places := 0
	for _, q := range queues {
		if was := earlier[q.queueName]; was != nil && was.hasGrown != nil && !was.growing && q.isStream() {
			was.growing, q.problem = was.hasGrown(q.Total)
		}
		if what := q.remainder(earlier[q.queueName]); what != "" {
			places++
			m.say("Remaining: %s: %s.", q, printable(what))
		}
	}
	for _, x := range m.exchanges {
		if x.Type != exchange.Delayed {
			continue
		}
		var stats struct {
			Delayed int64 `json:"messages_delayed"`
		}
		if err = errors.Join(err, m.fetch(ctx, apiclient.Path("exchanges", x.VHost, x.Name), &stats)); stats.Delayed > 0 {
			places++
			m.say("Remaining: %s: %d not yet due.", x, stats.Delayed)
		}
	}
	if places > 0 {
		err = errors.Join(err, fmt.Errorf("the source still has messages in %d places: stop its clients, make room, and run again", places))
	}
	return err
}

// removeRescues is for the rescue queues that this run could not end at their turn, and
// for those whose own queue has been deleted.
func (m *migration) removeRescues(ctx context.Context, queues []*sourceQueue, earlier map[queueName]*sourceQueue) (failures error) {
	var rescued []*sourceQueue
	for _, q := range queues {
		was := earlier[q.queueName]
		if isRescue(q.Name) {
			rescued = append(rescued, &sourceQueue{listedQueue: q.listedQueue, rescue: q})
		} else if q.rescue != nil && was != nil && was.rescue != nil && !errors.Is(was.problem, errOtherRun) {
			rescued = append(rescued, &sourceQueue{listedQueue: q.listedQueue, rescue: q.rescue})
			was.rescue = q.rescue
		} else if was != nil && q.rescue == nil {
			was.rescue = nil
		}
	}
	m.visit(ctx, rescued, func(s *source, q *sourceQueue) error {
		if err := s.lock(ctx); err != nil {
			return err
		}
		return m.removeRescue(ctx, s, q)
	})
	for _, q := range rescued {
		failures = errors.Join(failures, q.problem)
	}
	return failures
}

// unreachable describes the messages of a queue that no consumer can get now.
func (q *sourceQueue) unreachable() (parts []string) {
	if q.Unacked > 0 {
		parts = append(parts, fmt.Sprintf("%d held by consumers", q.Unacked))
	}
	if pending := max(q.Total-q.Ready-q.Unacked, q.DeadLetters); pending > 0 {
		parts = append(parts, fmt.Sprintf("%d waiting to be dead-lettered or retried", pending))
	}
	return parts
}

// remainder describes what a queue still has, or returns "". was is the same queue as the
// run left it, or nil if it is new.
func (q *sourceQueue) remainder(was *sourceQueue) string {
	const noRoom = "its limit in Warren leaves no room for more"
	if q.isStream() {
		switch {
		case was == nil:
			return "it was created during the run"
		case was.growing:
			return "it is still being written to"
		case q.problem != nil:
			return "its end cannot be read: " + q.problem.Error()
		case was.full:
			return noRoom
		}
		return ""
	}
	var parts []string
	if q.problem != nil {
		parts = append(parts, "it cannot be counted: "+q.problem.Error())
	}
	if q.Ready > 0 {
		parts = append(parts, fmt.Sprintf("%d ready", q.Ready))
	}
	parts = append(parts, q.unreachable()...)
	if q.rescue != nil && q.rescue.Total > 0 {
		parts = append(parts, fmt.Sprintf("%d in its rescue queue %q", q.rescue.Total, q.rescue.Name))
	}
	if len(parts) > 0 && was != nil && was.full {
		parts = slices.Insert(parts, 0, noRoom)
	}
	return strings.Join(parts, ", ")
}
