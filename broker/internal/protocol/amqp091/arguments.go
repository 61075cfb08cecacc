package amqp091

import (
	"fmt"
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	priorityArgument   = "x-priority"
	timeoutArgument    = "x-consumer-timeout"
	filterArgument     = "x-stream-filter"
	unfilteredArgument = "x-stream-match-unfiltered"
	groupArgument      = "x-stream-group"
	singleArgument     = "x-single-active-consumer"

	maxGroupName = 255
)

// arguments are those of a basic.consume, and the queue that it names.
type arguments struct {
	amqp.Table
	queue *topology.Queue
}

// options checks what a consume asks for, and puts it in the core's words.
func (a arguments) options(m *amqp.BasicConsume, prefetch uint16, sharesPrefetch bool) (o core.ConsumerOptions, err error) {
	o = core.ConsumerOptions{NoAck: m.NoAck, Prefetch: prefetch}
	if a.queue.Type == topology.Stream {
		return o, a.readForStream(&o, sharesPrefetch)
	}
	if err := a.forbid(core.OffsetHeader, filterArgument, unfilteredArgument, groupArgument); err != nil {
		return o, err
	}
	if o.Priority, err = a.integer(priorityArgument, math.MinInt64); err != nil {
		return o, err
	}
	o.Exclusive = m.Exclusive && a.queue.Type == topology.Classic // Quorum queues ignore the flag.
	o.Timeout, err = a.integer(timeoutArgument, 0)
	return o, err
}

func (a arguments) readForStream(o *core.ConsumerOptions, sharesPrefetch bool) (err error) {
	switch {
	case o.NoAck:
		return amqp.Errorf(amqp.NotImplemented, "automatic acknowledgement not supported by stream %s", a.queue)
	case sharesPrefetch:
		return amqp.Errorf(amqp.NotImplemented, "%s does not support global qos", a.queue)
	case o.Prefetch == 0:
		return amqp.Errorf(amqp.PreconditionFailed, "consumer prefetch count is not set for stream %s", a.queue)
	}
	if err := a.forbid(priorityArgument); err != nil {
		return err
	}
	if o.Start, err = a.start(); err != nil {
		return err
	}
	if o.Filter, err = a.filter(); err != nil {
		return err
	}
	o.Convert = fromAMQP10(a.queue.Name)
	group, grouped := a.Get(groupArgument)
	switch o.Group, _ = group.Text(); {
	case !grouped:
		return nil
	case o.Filter != nil:
		return a.invalid(filterArgument, "a member of a group cannot filter, because the others would miss what it skips")
	case o.Group == "" || len(o.Group) > maxGroupName:
		return a.invalid(groupArgument, "expected a name of 1 to 255 bytes")
	}
	if o.SingleActive, err = a.boolean(singleArgument); err != nil {
		return err
	}
	o.Timeout, err = a.integer(timeoutArgument, 0)
	return err
}

// fromAMQP10 returns the conversion of the messages that the stream protocol put in a stream.
func fromAMQP10(stream string) func(*message.Message) {
	var decoder amqp10.Decoder
	return func(m *message.Message) {
		decoded := decoder.Decode(m.Body, stream)
		*m = message.Message{Exchange: decoded.Exchange, RoutingKey: decoded.Key, Properties: decoded.Properties, Body: decoded.Body}
		decoder.Release()
	}
}

func (a arguments) start() (wire.Start, error) {
	v, present := a.Get(core.OffsetHeader)
	if seconds, ok := v.Timestamp(); ok {
		return wire.Start{From: wire.FromTime, Value: min(max(seconds, 0), math.MaxInt64/1000) * 1000}, nil
	}
	if offset, ok := v.Int(); ok {
		return wire.Start{From: wire.FromOffset, Value: offset}, nil
	}
	text, _ := v.Text()
	switch age, isAge := topology.ParseAge(text); {
	case !present || text == "next":
		return wire.Start{From: wire.FromNext}, nil
	case text == "first":
		return wire.Start{From: wire.FromFirst}, nil
	case text == "last":
		return wire.Start{From: wire.FromLast}, nil
	case isAge:
		return wire.Start{From: wire.FromAge, Value: age}, nil
	}
	return wire.Start{}, a.invalid(core.OffsetHeader, "expected first, last, next, an integer, a timestamp or an interval such as 1h")
}

// filter returns nil for a consumer that wants every message.
func (a arguments) filter() (*format.Filter, error) {
	unfiltered, err := a.boolean(unfilteredArgument)
	v, present := a.Get(filterArgument)
	if !present || err != nil {
		return nil, err
	}
	if v.Kind() != amqp.KindArray {
		v = amqp.Array(v)
	}
	var values []string
	for item := range v.Items() {
		text, ok := item.Text()
		if !ok {
			return nil, a.invalid(filterArgument, "expected a string or an array of strings")
		}
		values = append(values, text)
	}
	return format.NewFilter(values, unfiltered), nil
}

// integer returns 0 if there is no such argument.
func (a arguments) integer(name string, least int64) (int64, error) {
	v, present := a.Get(name)
	n, ok := v.Int()
	switch {
	case present && !ok:
		return 0, a.invalid(name, fmt.Sprintf("{unacceptable_type,%s}", v.Kind()))
	case n < least:
		return 0, a.invalid(name, fmt.Sprintf("{value_negative,%d}", n))
	}
	return n, nil
}

func (a arguments) boolean(name string) (bool, error) {
	v, present := a.Get(name)
	set, ok := v.Bool()
	if present && !ok {
		return false, a.invalid(name, "expected a boolean")
	}
	return set, nil
}

// forbid refuses arguments that are for another type of queue.
func (a arguments) forbid(names ...string) error {
	for _, name := range names {
		if _, given := a.Get(name); given {
			return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_%s_queue", name, a.queue, a.queue.Type)
		}
	}
	return nil
}

func (a arguments) invalid(name, why string) error {
	return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s: %s", name, a.queue, why)
}
