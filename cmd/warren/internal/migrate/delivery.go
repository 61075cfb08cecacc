package migrate

import (
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

const deathHeader = "x-death"

// delivery is a message. Its properties are the bytes that the source sent.
type delivery struct {
	tag           uint64
	redelivered   bool
	exchange, key string
	properties    amqp.Properties
	body          []byte
}

// number returns a header that is a number above zero, or else 0.
func (d *delivery) number(header string) int64 {
	value, _ := d.properties.Headers().Get(header)
	n, _ := value.Int()
	return max(n, 0)
}

// message keeps the delivery's first exchange and key, and its history of deaths.
func (d *delivery) message() *message.Message {
	p := &d.properties
	m := &message.Message{
		Exchange: []byte(d.exchange), RoutingKey: []byte(d.key), Properties: p.Raw(), Body: d.body,
		Persistent: p.Persistent(), HasPriority: p.Has(amqp.Priority), Priority: p.Priority(),
	}
	if ttl, err := strconv.ParseUint(string(p.Text(amqp.Expiration)), 10, 48); err == nil {
		m.TTL = message.Limit{Value: int64(ttl), Set: true}
	}
	_, m.DeadLettered = p.Headers().Get(deathHeader)
	return m
}

// counts returns how often the message was handed out before, and how often that failed.
func (d *delivery) counts() (acquired, failed uint32) {
	if !d.redelivered {
		return 0, 0
	}
	failed = uint32(min(d.number("x-delivery-count"), math.MaxInt32))
	return max(1, failed, uint32(min(d.number("x-acquired-count"), math.MaxInt32))), failed
}

// revive takes the latest death out of a message from a rescue queue, and reports whether
// that was by the delivery limit. Any other was by a rule that drops the message anyway.
func (d *delivery) revive() (overLimit bool, err error) {
	header, _ := d.properties.Headers().Get(deathHeader)
	deaths := slices.Collect(header.Items())
	if len(deaths) == 0 {
		return true, nil // Somebody has published it there.
	}
	field := func(death int, name string) amqp.Value {
		table, _ := deaths[death].Table()
		value, _ := table.Get(name)
		return value
	}
	if reason, _ := field(0, "reason").Text(); reason != message.DeliveryLimit.String() {
		return false, nil
	}
	d.redelivered = true
	d.exchange, _ = field(0, "exchange").Text()
	for key := range field(0, "routing-keys").Items() {
		d.key, _ = key.Text()
		break
	}
	var edit amqp.Edit
	if expiration, had := field(0, "original-expiration").Text(); had {
		edit.Set = []amqp.Setting{{Property: amqp.Expiration, Text: expiration}}
	}
	for _, part := range []string{"exchange", "queue", "reason"} {
		if len(deaths) == 1 {
			edit.RemoveHeaders = append(edit.RemoveHeaders, deathHeader, "x-first-death-"+part, "x-last-death-"+part)
		} else {
			edit.SetHeaders = edit.SetHeaders.With(deathHeader, amqp.Array(deaths[1:]...)).With("x-last-death-"+part, field(1, part))
		}
	}
	return true, d.properties.Parse(d.properties.AppendEdited(nil, edit))
}
