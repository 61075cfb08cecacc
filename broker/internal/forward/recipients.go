package forward

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// recipients are targets on one shard that are to get the same messages, in one command.
type recipients struct {
	link     *shard.Link
	targets  []*topology.Queue
	messages []*outgoing
}

// groupTargets decides which of the messages that each target wants it is offered now. The rest wait.
func (w *worker) groupTargets(targets []*topology.Queue, wanted map[*topology.Queue][]*outgoing) (groups []*recipients) {
	type likeness struct {
		link        *shard.Link
		first, last *outgoing
		count       int
	}
	open := map[likeness]*recipients{}
	for _, q := range targets {
		target, list, room := targetOf(q), wanted[q], 0
		if !w.waitlisted[target] {
			room = min(w.retries[target].room(), len(list))
		}
		if waitFor(target, list[room:]); room == 0 {
			continue
		}
		key := likeness{w.Core.Link(q), list[0], list[room-1], room}
		g := open[key]
		if g == nil || !w.hasWaitlists() || (len(g.targets)+1)*room > wire.MaxOfferedCopies || !slices.Equal(g.messages, list[:room]) {
			g = &recipients{link: key.link, messages: list[:room]}
			open[key], groups = g, append(groups, g)
		}
		g.targets = append(g.targets, q)
	}
	return groups
}

func waitFor(target wire.Target, messages []*outgoing) {
	for _, m := range messages {
		m.waitFor = append(m.waitFor, target)
	}
}

// shareBodies has copies that were read from a waitlist use the bodies of their originals, or
// an offer that is late for a thousand targets would take a thousand times its memory.
func shareBodies(copies, originals []*outgoing) {
	for i, m := range copies {
		if bytes.Equal(m.Body, originals[i].Body) {
			m.Body = originals[i].Body
		}
	}
}
