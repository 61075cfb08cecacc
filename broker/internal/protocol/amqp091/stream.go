package amqp091

import (
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
)

const (
	filterArgument     = "x-stream-filter"
	unfilteredArgument = "x-stream-match-unfiltered"
	groupArgument      = "x-stream-group"
	singleArgument     = "x-single-active-consumer"

	maxGroupName = 255
)

// subscribeToStream starts a consumer of a stream. It is called with the
// connection's lock. Unless it fails, it sets cons.feed, and done is called
// later, without the lock and before the first delivery.
func (cons *consumer) subscribeToStream(s *queue.Subscription, done shard.Done) error {
	switch _, prioritised := cons.arguments.Get("x-priority"); {
	case cons.noAck:
		return amqp.Errorf(amqp.NotImplemented, "automatic acknowledgement not supported by stream %s", cons.describeQueue())
	case cons.channel.global.limit > 0:
		return amqp.Errorf(amqp.NotImplemented, "%s does not support global qos", cons.describeQueue())
	case s.Prefetch == 0:
		return amqp.Errorf(amqp.PreconditionFailed, "consumer prefetch count is not set for stream %s", cons.describeQueue())
	case prioritised:
		return amqp.Errorf(amqp.PreconditionFailed, "invalid arg 'x-priority' for %s of queue type rabbit_stream_queue", cons.describeQueue())
	}
	start, err := cons.streamStart()
	if err != nil {
		return err
	}
	filter, err := cons.streamFilter()
	if err != nil {
		return err
	}
	if _, grouped := cons.arguments.Get(groupArgument); !grouped {
		cons.readStream(s, start, filter, done)
		return nil
	}
	if filter != nil {
		return cons.invalidArgument(filterArgument, "a member of a group cannot filter, because the others would miss what it skips")
	}
	return cons.joinGroup(s, start, done)
}

func (cons *consumer) invalidArgument(name, why string) error {
	return amqp.Errorf(amqp.PreconditionFailed, "invalid arg '%s' for %s: %s", name, cons.describeQueue(), why)
}

func (cons *consumer) streamStart() (queue.Start, error) {
	v, present := cons.arguments.Get(offsetHeader)
	if seconds, ok := v.Timestamp(); ok {
		return queue.Start{From: queue.FromTime, Value: min(max(seconds, 0), math.MaxInt64/1000) * 1000}, nil
	}
	if offset, ok := v.Int(); ok {
		return queue.Start{From: queue.FromOffset, Value: offset}, nil
	}
	text, _ := v.Text()
	switch age, isAge := topology.ParseAge(text); {
	case !present || text == "next":
		return queue.Start{From: queue.FromNext}, nil
	case text == "first":
		return queue.Start{From: queue.FromFirst}, nil
	case text == "last":
		return queue.Start{From: queue.FromLast}, nil
	case isAge:
		return queue.Start{From: queue.FromAge, Value: age}, nil
	}
	return queue.Start{}, cons.invalidArgument(offsetHeader, "expected first, last, next, an integer, a timestamp or an interval such as 1h")
}

// streamFilter returns nil for a consumer that wants every message.
func (cons *consumer) streamFilter() (*format.Filter, error) {
	unfiltered, err := cons.boolArgument(unfilteredArgument)
	v, present := cons.arguments.Get(filterArgument)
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
			return nil, cons.invalidArgument(filterArgument, "expected a string or an array of strings")
		}
		values = append(values, text)
	}
	return format.NewFilter(values, unfiltered), nil
}

func (cons *consumer) boolArgument(name string) (bool, error) {
	v, present := cons.arguments.Get(name)
	set, ok := v.Bool()
	if present && !ok {
		return false, cons.invalidArgument(name, "expected a boolean")
	}
	return set, nil
}

// joinGroup makes the consumer a member of a group, which its shard serves like a queue.
func (cons *consumer) joinGroup(s *queue.Subscription, start queue.Start, done shard.Done) (err error) {
	name, _ := cons.arguments.Get(groupArgument)
	if s.Group, _ = name.Text(); s.Group == "" || len(s.Group) > maxGroupName {
		return cons.invalidArgument(groupArgument, "expected a name of 1 to 255 bytes")
	}
	if s.SingleActive, err = cons.boolArgument(singleArgument); err != nil {
		return err
	}
	if s.Timeout, err = cons.integerArgument("x-consumer-timeout", 0); err != nil {
		return err
	}
	s.GroupStart = start.Encode()
	s.DefaultTimeout = cons.channel.conn.server.settings.Protocol.ConsumerTimeout.Milliseconds()
	remote := cons.link.NewConsumer(&groupMember{consumer: cons})
	cons.feed = remote
	remote.Consume(core.Ref(cons.queue), s, done)
	return nil
}

// groupMember is a consumer that may be sent messages of the stream protocol.
type groupMember struct {
	*consumer
	decoder amqp10.Decoder
}

// Deliver implements shard.Receiver.
func (m *groupMember) Deliver(e *queue.Event) {
	defer m.channel.conn.survivePanic()
	if e.Message.Format == message.StreamEntries {
		converted := *e
		converted.Message = fromNative(&m.decoder, e.Message.Body, m.queue)
		e = &converted
	}
	m.consumer.Deliver(e)
}

// fromNative converts an AMQP 1.0 message. The result is valid until the decoder's next use.
func fromNative(decoder *amqp10.Decoder, encoded []byte, stream *topology.Queue) queue.Message {
	m := decoder.Decode(encoded, stream.Name)
	return queue.Message{Exchange: m.Exchange, RoutingKey: m.Key, Properties: m.Properties, Body: m.Body}
}
