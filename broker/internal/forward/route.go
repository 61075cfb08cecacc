package forward

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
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

// address returns the targets that still lack a parcel. If it has none at all, it is lost
// or waits as unrouted.
func (r *round) address(p *parcel) []*topology.Queue {
	holds := r.holds(p)
	message, found := r.findRoute(p.message, holds)
	if len(found.replies) > 0 && !p.reached {
		r.Core.Reply(r.outbox.VHost, found.replies, &message)
		p.reached = true
	}
	switch {
	case len(found.targets) > 0 || p.reached:
	case holds:
		p.waitFor = append(p.waitFor, queue.Target{})
		r.search.note(&p.message, &found)
		return nil
	case found.missing != "" && len(p.answered) == 0:
		p.lose(queue.Target{}, found.missing)
	}
	for _, q := range found.circling {
		p.lose(targetOf(q), fmt.Sprintf("they would circle through queue '%s' for ever", q.Name))
	}
	p.message = message
	return slices.DeleteFunc(found.targets, func(q *topology.Queue) bool { return slices.Contains(p.answered, targetOf(q)) })
}

// findRoute returns a message's route, and the message as it is addressed for that. With
// readdress, one that has no route follows a dead-letter policy that has been corrected since.
func (r *round) findRoute(m queue.Message, readdress bool) (queue.Message, route) {
	first, config := r.route(&m), &r.source.Config
	otherKey := config.HasDeadLetterKey && string(m.RoutingKey) != config.DeadLetterKey
	if !first.leadsNowhere() || !readdress || !config.DeadLetter || !otherKey && string(m.Exchange) == config.DeadLetterExchange {
		return m, first
	}
	if m.Exchange = []byte(config.DeadLetterExchange); otherKey {
		m.RoutingKey, m.BCC, m.SoleKey = []byte(config.DeadLetterKey), nil, true
	}
	second := r.route(&m)
	second.missing = first.missing + second.missing
	second.keys, second.byProperties = append(first.keys, second.keys...), first.byProperties || second.byProperties
	return m, second
}

func (r *round) route(m *queue.Message) (found route) {
	var properties amqp.Properties
	_ = properties.Index(m.Properties) // Checked when it was published.
	exchange, keys := string(m.Exchange), keysOf(m, &properties)
	if r.outbox.DelayQueue {
		exchange = r.outbox.Name
	}
	routed, err := r.router.RouteKeys(r.topology, exchange, keys, &properties, r.outbox.DelayQueue)
	if err != nil || r.vhost() == nil {
		return route{missing: fmt.Sprintf("exchange '%s' does not exist", exchange)}
	}
	found = route{replies: slices.Clone(routed.Replies), keys: keys, byProperties: !routed.KeysDecided}
	if routed.Queues == 0 {
		found.missing = fmt.Sprintf("exchange '%s' routes them to no queue", exchange)
		return found
	}
	var visited []string
	if !r.outbox.DelayQueue {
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
func (r *round) vhost() *topology.VHost {
	v, born := r.topology.VHost(r.outbox.VHost), r.source.Config.VHostBorn
	if v == nil || born != 0 && born != v.Born || r.outbox.DelayQueue && r.topology.Deleted(r.outbox.Queue) {
		return nil
	}
	return v
}

// find returns a target's queue, or nil.
func (r *round) find(target queue.Target) *topology.Queue {
	switch v := r.vhost(); {
	case v == nil:
	case !target.DelayQueue:
		return v.Queue(target.Name)
	case v.Exchange(target.Name) != nil:
		return r.topology.QueueByID(v.Exchange(target.Name).DelayQueue)
	}
	return nil
}
