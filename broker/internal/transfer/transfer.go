// Package transfer moves messages from one queue to others: to a destination, or each
// dead letter back to the queue that it died in, and each parked message to the back of its own.
//
// Invariant: a message leaves its source only after a target that still exists has
// confirmed it. A crash can therefore repeat one batch, and cannot lose a message.
// No message is pushed out of a target to make room.
// A transfer sees only the ids that existed at its start, so it cannot loop.
//
// Each transfer is one goroutine on the node that was asked, and ends with that node.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	batchMessages = 1000
	// maxProblems bounds the reasons that a transfer lists one by one.
	maxProblems = 100

	reasonNotReady = "not ready: gone, delayed, or held by a consumer"
	reasonNoDeath  = "not a dead letter: it has no x-death header"
	reasonOthers   = "other reasons"
)

// Plan is a transfer that has been checked and can start.
type Plan struct {
	admin.TransferSpec
	Source   *topology.Queue
	Contents browse.Contents
	// List reads from the source's leader.
	List func(context.Context, browse.ListQuery) (browse.List, error)
	// Permit is asked before each batch, and ends the transfer with its error.
	Permit func() error
}

type job struct {
	Plan
	core   *core.Core
	cancel context.CancelCauseFunc
	ended  chan struct{}
	// closed says why a target gets no more messages, or holds "" for one that has been checked and may get them.
	closed map[wire.ID]string

	mu       sync.Mutex
	progress admin.Transfer
}

func (j *job) snapshot() admin.Transfer {
	j.mu.Lock()
	defer j.mu.Unlock()
	t := j.progress
	// Messages that were held at the start can come back, and so raise the total.
	t.Total = max(t.Total, t.Moved+t.Skipped)
	t.Problems = append([]admin.TransferProblem{}, t.Problems...)
	return t
}

// await returns once the transfer or ctx has ended.
func (j *job) await(ctx context.Context) {
	select {
	case <-j.ended:
	case <-ctx.Done():
	}
}

// scope returns the spans to go through, and how many messages to expect in them.
func (p *Plan) scope() (spans []wire.Span, total int64) {
	if p.IDs == nil {
		if p.States&wire.Ready != 0 {
			total += p.Contents.Ready
		}
		if p.States&wire.Parked != 0 {
			total += p.Contents.Parked
		}
		return p.Contents.Spans, min(total, cmp.Or(p.Count, total))
	}
	ids := slices.Compact(slices.Sorted(slices.Values(p.IDs)))
	for _, id := range ids {
		existed := slices.ContainsFunc(p.Contents.Spans, func(s wire.Span) bool { return s.From <= id && id < s.To })
		if n := len(spans); existed && n > 0 && spans[n-1].To == id {
			spans[n-1].To++
		} else if existed {
			spans = append(spans, wire.Span{From: id, To: id + 1})
		}
	}
	return spans, int64(len(ids))
}

// run goes on until ctx ends, and gives up a batch half done only if lingering ends too.
func (j *job) run(ctx, lingering context.Context, spans []wire.Span) error {
	for seen := int64(0); len(spans) > 0 && (j.Count == 0 || seen < j.Count); {
		if err := cmp.Or(context.Cause(ctx), j.Permit()); err != nil {
			return err
		}
		query := browse.ListQuery{Queue: j.Source.ID, States: j.States, Spans: spans[:min(len(spans), batchMessages)], Limit: batchMessages}
		if j.Count > 0 {
			query.Limit = int(min(batchMessages, j.Count-seen))
		}
		list, err := j.List(ctx, query)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		ids, targets := j.address(lingering, list.Messages)
		for _, state := range [...]wire.State{wire.Parked, wire.Ready} {
			if err := j.carry(lingering, state, ids[state], targets); err != nil {
				return err
			}
		}
		seen, spans = seen+int64(len(list.Messages)), browse.Beyond(spans, list.Next)
	}
	t := j.snapshot()
	j.skip(reasonNotReady, t.Total-t.Moved-t.Skipped)
	return nil
}

// address finds each message's target. One that has none is skipped, and stays in its source.
func (j *job) address(ctx context.Context, messages []browse.Listed) (map[wire.State][]wire.MessageID, map[wire.MessageID]*topology.Queue) {
	ids, targets := map[wire.State][]wire.MessageID{}, make(map[wire.MessageID]*topology.Queue, len(messages))
	vhost := j.core.State().VHost(j.Source.VHost)
	for _, m := range messages {
		state, origin := wire.Ready, string(m.DiedIn)
		if m.Parked {
			state, origin = wire.Parked, j.Source.Name
		}
		switch name := cmp.Or(j.Destination, origin); {
		case name == "":
			j.skip(reasonNoDeath, 1)
		case vhost == nil || vhost.Queue(name) == nil:
			j.skip(reasonMissing(name), 1)
		case j.refusalOf(ctx, vhost.Queue(name)) != "":
			j.skip(j.closed[vhost.Queue(name).ID], 1)
		default:
			ids[state], targets[m.ID] = append(ids[state], m.ID), vhost.Queue(name)
		}
	}
	return ids, targets
}

func reasonMissing(name string) string { return fmt.Sprintf("queue '%s' does not exist", name) }

func (j *job) skip(reason string, count int64) {
	if count <= 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	t := &j.progress
	t.Skipped += count
	i := slices.IndexFunc(t.Problems, func(p admin.TransferProblem) bool { return p.Reason == reason || p.Reason == reasonOthers })
	if i < 0 {
		if i = len(t.Problems); i == maxProblems {
			reason = reasonOthers
		}
		t.Problems = append(t.Problems, admin.TransferProblem{Reason: reason})
	}
	t.Problems[i].Count += count
}

var errCancelled = errors.New("cancelled")

func (j *job) end(err error, now int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch t := &j.progress; {
	case err == nil:
		t.State = admin.TransferDone
	case errors.Is(err, errCancelled):
		t.State = admin.TransferCancelled
	default:
		t.State, t.Error = admin.TransferFailed, err.Error()
	}
	j.progress.EndedAt, j.IDs = now, nil
	close(j.ended)
}
