package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
)

// declaring carries out a channel's exchange and queue methods. It belongs to the channel's owner.
type declaring struct {
	channel   *channel
	lastQueue string
}

func (d *declaring) request(m amqp.Method) error {
	ch := d.channel
	ctx, session := ch.conn.ctx, ch.conn.session
	switch m := m.(type) {
	case *amqp.ExchangeDeclare:
		_, err := session.DeclareExchange(ctx, core.ExchangeSpec{
			Name: m.Exchange, Type: m.Type, Passive: m.Passive, Durable: m.Durable,
			AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
		})
		return ch.answer(m.NoWait, &amqp.ExchangeDeclareOK{}, err)
	case *amqp.ExchangeDelete:
		return ch.answer(m.NoWait, &amqp.ExchangeDeleteOK{}, session.DeleteExchange(ctx, m.Exchange, m.IfUnused))
	case *amqp.ExchangeBind:
		return ch.answer(m.NoWait, &amqp.ExchangeBindOK{}, session.Bind(ctx, exchangeBinding(m)))
	case *amqp.ExchangeUnbind:
		return ch.answer(m.NoWait, &amqp.ExchangeUnbindOK{}, session.Unbind(ctx, exchangeBinding((*amqp.ExchangeBind)(m))))

	case *amqp.QueueDeclare:
		return d.declareQueue(m)
	case *amqp.QueueBind:
		binding, err := d.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
		if err != nil {
			return err
		}
		return ch.answer(m.NoWait, &amqp.QueueBindOK{}, session.Bind(ctx, binding))
	case *amqp.QueueUnbind:
		binding, err := d.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
		if err != nil {
			return err
		}
		return ch.answer(false, &amqp.QueueUnbindOK{}, session.Unbind(ctx, binding))
	case *amqp.QueuePurge:
		name, err := d.queueName(m.Queue)
		if err != nil {
			return err
		}
		count, err := session.PurgeQueue(ctx, name)
		return ch.answer(m.NoWait, &amqp.QueuePurgeOK{Messages: count}, err)
	case *amqp.QueueDelete:
		name, err := d.queueName(m.Queue)
		if err != nil {
			return err
		}
		count, err := session.DeleteQueue(ctx, name, m.IfUnused, m.IfEmpty)
		return ch.answer(m.NoWait, &amqp.QueueDeleteOK{Messages: count}, err)
	}
	return amqp.Errorf(amqp.CommandInvalid, "unimplemented method")
}

func exchangeBinding(m *amqp.ExchangeBind) topology.Binding {
	return topology.Binding{
		Source: m.Source, Destination: exchange.Destination{Name: m.Destination, Exchange: true}, Key: m.RoutingKey, Arguments: m.Arguments,
	}
}

func (d *declaring) queueBinding(name, source, key string, arguments amqp.Table) (topology.Binding, error) {
	if name == "" && key == "" {
		key = d.lastQueue
	}
	name, err := d.queueName(name)
	return topology.Binding{Source: source, Destination: exchange.Destination{Name: name}, Key: key, Arguments: arguments}, err
}

// queueName reads an empty name as the channel's last declared queue.
func (d *declaring) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case d.lastQueue != "":
		return d.lastQueue, nil
	}
	return "", amqp.Errorf(amqp.NotFound, "no previously declared queue")
}

func (d *declaring) declareQueue(m *amqp.QueueDeclare) error {
	ch, c := d.channel, d.channel.conn
	if m.Queue == replyQueue || core.IsReplyAddress(m.Queue) {
		if m.Queue != replyQueue && !c.session.AwaitsReplies(c.ctx, m.Queue) {
			return topology.NoQueue(c.client.vhost, m.Queue)
		}
		return ch.answer(m.NoWait, &amqp.QueueDeclareOK{Queue: m.Queue, Consumers: 1}, nil)
	}
	declared, err := c.session.DeclareQueue(c.ctx, core.QueueSpec{
		Name: m.Queue, Passive: m.Passive, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	})
	if err != nil {
		return err
	}
	d.lastQueue = declared.Queue.Name
	return ch.answer(m.NoWait, &amqp.QueueDeclareOK{Queue: d.lastQueue, Messages: declared.Messages, Consumers: declared.Consumers}, nil)
}
