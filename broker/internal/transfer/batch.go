package transfer

import (
	"context"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// carry takes messages, offers each target its share, and acks those that arrived. The others
// go back as they were.
func (j *job) carry(ctx context.Context, state wire.State, ids []wire.MessageID, targets map[wire.MessageID]*topology.Queue) error {
	if len(ids) == 0 {
		return nil
	}
	source := relay.NewSource(j.core.Link(j.Source), core.Ref(j.Source))
	taken, err := source.Take(ctx, state, ids)
	if err != nil {
		source.Close()
		return fmt.Errorf("%s: %w", j.Source, err)
	}
	j.skip(reasonNotReady, int64(len(ids)-len(taken)))
	shares := map[*topology.Queue][]*relay.Held{}
	for _, m := range taken {
		target := targets[m.ID]
		j.prepare(&m.Message, state, target)
		shares[target] = append(shares[target], m)
	}
	var offers []*relay.Offer
	window, moved := relay.NewWindow(j.core), 0
	for target, share := range shares {
		offers = append(offers, window.Offer(target, wire.NoEviction, share))
	}
	for _, o := range offers {
		arrived := j.arrivals(o.Target, shares[o.Target], o.Await(ctx))
		moved += len(arrived)
		source.Settle(arrived)
	}
	source.Close()
	j.mu.Lock()
	j.progress.Moved += int64(moved)
	j.mu.Unlock()
	if err := source.Sync(ctx); err != nil {
		return fmt.Errorf("the last %d messages may also still be in %s: %w", moved, j.Source, err)
	}
	return nil
}

// arrivals returns the messages that a target has taken, and skips the others. Once it has turned
// a message down it gets no later one, so that those that stay and those that go each keep their order.
func (j *job) arrivals(target *topology.Queue, share []*relay.Held, r relay.Receipt) (arrived []*relay.Held) {
	refusal := fmt.Sprintf("queue '%s' is full", target.Name)
	if r.Gone {
		refusal = reasonMissing(target.Name)
	} else if r.Err != nil {
		j.closed[target.ID] = reasonSilent(target)
		j.skip(fmt.Sprintf("queue '%s' did not confirm, and may have a copy", target.Name), int64(len(share)))
		return nil
	} else if n := len(r.Data); n > 0 && r.Verdict(n-1) == wire.NeverFits {
		refusal = fmt.Sprintf("they come after a message that is too large for queue '%s', whose groups are ordered", target.Name)
	}
	for i, m := range share {
		switch r.Verdict(i) {
		case wire.Accepted:
			m.Outcome, arrived = wire.Ack, append(arrived, m)
		case wire.NeverFits:
			if target.Config().MessageGroups {
				j.closed[target.ID] = refusal
			}
			j.skip(fmt.Sprintf("larger than the whole max-length-bytes of queue '%s'", target.Name), 1)
		default:
			j.closed[target.ID] = refusal
			j.skip(refusal, 1)
		}
	}
	return arrived
}

func reasonSilent(target *topology.Queue) string {
	return fmt.Sprintf("queue '%s' does not answer", target.Name)
}

// refusalOf says why a target is to get no messages, or returns "". It is first asked whether it
// is there, because the source's consumers may have to wait while a batch is out.
func (j *job) refusalOf(ctx context.Context, target *topology.Queue) string {
	refusal, known := j.closed[target.ID]
	if known {
		return refusal
	}
	config := target.Config()
	if config.Overflow == wire.DropHead && config.HasLengthLimit() || j.Source.Config().MessageGroups {
		if err := j.core.Require(feature.Safekeeping, "moving ordered groups, or into a queue that evicts,"); err != nil {
			refusal = err.Error()
		}
	}
	if _, err := j.core.Link(target).Call(ctx, core.Ref(target), func(b *wire.Batch, r wire.RequestID) { b.Inspect(r, target.ID, false) }); err != nil {
		refusal = reasonSilent(target)
	}
	j.closed[target.ID] = refusal
	return refusal
}

// prepare lets a message start afresh in its target.
func (j *job) prepare(m *message.Message, state wire.State, target *topology.Queue) {
	m.MarkMoved(state == wire.Parked)
	core.RestoreTTL(m)
	// A classic target must not forget at a restart what a quorum queue would have kept.
	m.Persistent = m.Persistent || j.Source.Type == topology.Quorum
	// Its consumer may go by the exchange and key that it was first sent with.
	if death := browse.LastDeath(m); j.Destination == "" && death.Addressed && death.Queue == target.Name {
		m.Exchange, m.RoutingKey, m.SoleKey = []byte(death.Exchange), []byte(death.RoutingKey), false
	}
	// An operator broke the cycle, so the queues before must not be closed to it for ever.
	if slices.ContainsFunc(format.CycleQueues(m), func(name string) bool { return name != target.Name }) {
		m.DeadLettered = false
	}
}
