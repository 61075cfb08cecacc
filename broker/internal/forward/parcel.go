package forward

import (
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// parcel is a message on its way out of an outbox or a waitlist.
type parcel struct {
	id      queue.MessageID
	message queue.Message
	// delivery and cost are those of a message of the outbox, and otherwise 0.
	delivery uint64
	cost     int64
	unrouted bool // It is from the waitlist of the messages that had no route.
	// atLeastOnce says that it waits for a target that is full or missing.
	atLeastOnce bool

	answered []queue.Target // Those that have it, or have refused it for good.
	reached  bool           // Some target has it, or waits for another copy.
	losses   []string       // Why others never will.
	waitFor  []queue.Target // Those that could not take it in this round.
}

func newParcel(id queue.MessageID, m *queue.Message) *parcel {
	p := &parcel{id: id, message: m.Clone(), atLeastOnce: m.AtLeastOnce}
	p.message.AtLeastOnce = false // The strategy is the source's, and ends at the target.
	return p
}

func targetOf(q *topology.Queue) queue.Target {
	return queue.Target{Name: q.Name, DelayQueue: q.DelayQueue}
}

// keysOf lists all that a message is routed by.
func keysOf(m *queue.Message, properties *amqp.Properties) []string {
	keys := []string{string(m.RoutingKey)}
	if m.SoleKey {
		return keys
	}
	cc, _ := properties.Headers().Get("CC")
	for item := range cc.Items() {
		if key, ok := item.Text(); ok {
			keys = append(keys, key)
		}
	}
	return append(keys, m.BCC...)
}

func (p *parcel) lose(target queue.Target, why string) {
	if !slices.Contains(p.answered, target) {
		p.answered, p.losses = append(p.answered, target), append(p.losses, why)
	}
}

func (p *parcel) size() int { return len(p.message.Properties) + len(p.message.Body) }
