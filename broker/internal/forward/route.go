package forward

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// route is where a message goes.
type route struct {
	targets []*topology.Queue
	// circling are the queues that it has died in, and must not go to again.
	circling []*topology.Queue
	replies  []string
	// missing says why it has no queue of either kind.
	missing string
	// keys are those that were looked at, and byProperties says that more than keys may have mattered.
	keys         []string
	byProperties bool
}

func (r *route) leadsNowhere() bool { return len(r.targets)+len(r.replies) == 0 }

// address returns the targets that still lack a message. If it has none at all, it is lost
// or waits as unrouted.
func (w *worker) address(m *outgoing) []*topology.Queue {
	holds := w.holds(m)
	message, found := w.findRoute(m.Message, holds)
	if len(found.replies) > 0 && !m.reached {
		w.Core.Reply(w.outbox.VHost, found.replies, &message)
		m.reached = true
	}
	switch {
	case len(found.targets) > 0 || m.reached:
	case holds:
		m.waitFor = append(m.waitFor, wire.Target{})
		w.search.note(&m.Message, &found)
		return nil
	case found.missing != "" && len(m.answered) == 0:
		m.lose(wire.Target{}, found.missing)
	}
	for _, q := range found.circling {
		m.lose(targetOf(q), fmt.Sprintf("they would circle through queue '%s' for ever", q.Name))
	}
	m.Message = message
	return slices.DeleteFunc(found.targets, func(q *topology.Queue) bool { return slices.Contains(m.answered, targetOf(q)) })
}

// findRoute returns a message's route, and the message as it is addressed for that. With
// readdress, one that has no route follows a dead-letter policy that has been corrected since.
func (w *worker) findRoute(m message.Message, readdress bool) (message.Message, route) {
	first, config := w.route(&m), &w.state.Config
	otherKey := config.HasDeadLetterKey && string(m.RoutingKey) != config.DeadLetterKey
	if !first.leadsNowhere() || !readdress || !config.DeadLetter || !otherKey && string(m.Exchange) == config.DeadLetterExchange {
		return m, first
	}
	if m.Exchange = []byte(config.DeadLetterExchange); otherKey {
		m.RoutingKey, m.BCC, m.SoleKey = []byte(config.DeadLetterKey), nil, true
	}
	second := w.route(&m)
	second.missing = first.missing + second.missing
	second.keys, second.byProperties = append(first.keys, second.keys...), first.byProperties || second.byProperties
	return m, second
}

func (w *worker) route(m *message.Message) (found route) {
	var properties amqp.Properties
	_ = properties.Index(m.Properties) // Checked when it was published.
	exchange, keys := string(m.Exchange), format.RoutingKeys(m, properties.Headers())
	if w.outbox.DelayQueue {
		exchange = w.outbox.Name
	}
	routed, err := w.router.RouteKeys(w.topology, exchange, keys, &properties, w.outbox.DelayQueue)
	if err != nil || w.vhost() == nil {
		return route{missing: fmt.Sprintf("exchange '%s' does not exist", exchange)}
	}
	found = route{replies: slices.Clone(routed.Replies), keys: keys, byProperties: !routed.KeysDecided}
	if routed.Queues == 0 {
		found.missing = fmt.Sprintf("exchange '%s' routes them to no queue", exchange)
		return found
	}
	var visited []string
	if !w.outbox.DelayQueue {
		visited = format.CycleQueues(m)
	}
	for _, t := range routed.Targets {
		for _, q := range t.Queues {
			if q.DelayQueue || !slices.Contains(visited, q.Name) {
				found.targets = append(found.targets, q)
			} else {
				found.circling, found.byProperties = append(found.circling, q), true
			}
		}
	}
	return found
}

// vhost returns the virtual host that the messages are for, or nil if they are to go nowhere:
// it was deleted, even if there is another of its name, or their delayed exchange was.
func (w *worker) vhost() *topology.VHost {
	v, born := w.topology.VHost(w.outbox.VHost), w.state.Config.VHostBorn
	if v == nil || born != 0 && born != v.Born || w.outbox.DelayQueue && w.topology.Deleted(w.outbox.Queue) {
		return nil
	}
	return v
}

// find returns a target's queue, or nil.
func (w *worker) find(target wire.Target) *topology.Queue {
	return relay.FindTarget(w.topology, w.vhost(), target)
}
