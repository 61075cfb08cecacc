package definitions

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
)

// unsetByErlang is what some releases of RabbitMQ export for "no queue type".
const unsetByErlang = "undefined"

func pluginExchange(exchangeType string) bool {
	switch exchangeType {
	case "x-random", "x-recent-history", "x-jms-topic", "x-lvc", "x-rtopic", "x-message-deduplication", "x-management", "x-federation-upstream":
		return true
	}
	return false
}

func (p *planner) exchange(entry *object) bool {
	entry.require("name")
	x := &topology.DeclareExchange{
		VHost: p.vhostOf(entry), Name: entry.text("name"), Type: cmp.Or(entry.text("type"), exchange.Direct),
		Durable: entry.flag("durable", true), AutoDelete: entry.flag("auto_delete", false), Internal: entry.flag("internal", false),
		Arguments: entry.table("arguments"), Origin: p.Origin,
	}
	r := resource{x.VHost, exchange.Destination{Name: x.Name, Exchange: true}}
	switch {
	case x.Name == "" || topology.Reserved(x.Name):
		return false
	case pluginExchange(x.Type):
		p.declared[r] = false
		return p.warn("left out, because Warren has no plugin for the type %s", x.Type)
	}
	return p.declare(r, x)
}

func (p *planner) queue(entry *object) bool {
	entry.require("name")
	q := &topology.DeclareQueue{
		VHost: p.vhostOf(entry), Name: entry.text("name"),
		Durable: entry.flag("durable", true), AutoDelete: entry.flag("auto_delete", false),
		Arguments: entry.table("arguments"), Origin: p.Origin, DefaultType: p.DefaultQueueType,
	}
	r := resource{q.VHost, exchange.Destination{Name: q.Name}}
	given, _ := q.Arguments.Get("x-queue-type")
	queueType, _ := given.Text()
	switch {
	case topology.Reserved(q.Name) && !p.Restoring:
		p.declared[r] = false
		return p.warn("left out, because names that start with amq. are the broker's")
	case queueType == "rabbit_mqtt_qos0_queue":
		p.declared[r] = false
		return p.warn("left out, because Warren has no MQTT plugin")
	case queueType == unsetByErlang:
		q.Arguments = q.Arguments.Without("x-queue-type")
	}
	// Before 4.3 any queue could have this argument.
	if _, has := q.Arguments.Get("x-consumer-timeout"); has && p.typeOf(q) != topology.Quorum {
		q.Arguments = q.Arguments.Without("x-consumer-timeout")
		p.warn("dropped the argument x-consumer-timeout: only quorum queues time consumers out")
	}
	return p.declare(r, q)
}

// typeOf returns the type that a queue will have, once the file's vhosts are in place.
func (p *planner) typeOf(q *topology.DeclareQueue) string {
	defaultType, inFile := p.defaultTypes[q.VHost]
	if v := p.state.VHost(q.VHost); v != nil && !inFile {
		defaultType = v.DefaultQueueType
	}
	return q.TypeIn(&topology.VHost{DefaultQueueType: defaultType})
}

// declare keeps what exists already, as changing it would mean losing its messages
// or bindings.
func (p *planner) declare(r resource, command topology.Command) bool {
	if p.declared[r] {
		return p.warn("left out, because an earlier entry has the same name")
	}
	p.declared[r] = true
	if !p.exists(r) {
		return p.add(command)
	}
	if _, result := p.state.Apply(command); result.Err != nil {
		p.warn("kept as it is, although it differs: %s", result.Err.Text)
	}
	return true
}

func (p *planner) exists(r resource) bool {
	v := p.state.VHost(r.vhost)
	return v != nil && (r.Exchange && v.Exchange(r.Name) != nil || !r.Exchange && v.Queue(r.Name) != nil)
}

func (p *planner) binding(entry *object) bool {
	entry.require("source", "destination", "destination_type")
	b := &topology.Bind{VHost: p.vhostOf(entry)}
	b.Source, b.Key, b.Arguments = entry.text("source"), entry.text("routing_key"), entry.table("arguments")
	kind := entry.text("destination_type")
	if kind != "queue" && kind != "exchange" {
		entry.fail("destination_type must be queue or exchange")
	}
	b.Destination = exchange.Destination{Name: entry.text("destination"), Exchange: kind == "exchange"}
	if b.Source == "" && kind == "queue" && b.Key == b.Destination.Name {
		return false // Every queue has this binding.
	}
	for _, end := range []exchange.Destination{{Name: b.Source, Exchange: true}, b.Destination} {
		r := resource{b.VHost, end}
		if imported, inFile := p.declared[r]; inFile && !imported && !p.exists(r) {
			return p.warn("left out, along with '%s'", end.Name)
		}
		if end.Exchange && (end.Name == "amq.rabbitmq.log" || end.Name == "amq.rabbitmq.event") {
			return p.warn("left out, because Warren has no exchange %s", end.Name)
		}
	}
	return p.add(b)
}
