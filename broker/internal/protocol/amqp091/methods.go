package amqp091

import (
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/queue"
)

func (ch *channel) method(id amqp.MethodID, payload []byte) error {
	switch id {
	case amqp.BasicPublishID:
		return ch.beginPublish(payload)
	case amqp.BasicAckID:
		var m amqp.BasicAck
		if err := m.Decode(payload); err != nil {
			return err
		}
		return ch.settle(m.DeliveryTag, m.Multiple, queue.Ack)
	default:
	}
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case nil:
		return err
	case *amqp.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, requeueOrDiscard(m.Requeue, queue.Requeue))
	case *amqp.BasicReject:
		return ch.settle(m.DeliveryTag, false, requeueOrDiscard(m.Requeue, queue.RequeueFailed))
	}
	ch.flush()
	return ch.request(m)
}

func requeueOrDiscard(requeue bool, how queue.Outcome) queue.Outcome {
	if requeue {
		return how
	}
	return queue.Discard
}

// request carries out a method that may wait.
func (ch *channel) request(m amqp.Method) error {
	ctx, session := ch.conn.ctx, ch.conn.session
	switch m := m.(type) {
	case *amqp.ChannelOpen:
		return amqp.Errorf(amqp.ChannelError, "second 'channel.open' seen")
	case *amqp.ChannelClose:
		ch.close()
		return nil
	case *amqp.ChannelCloseOK:
		return nil // For an earlier channel of this number, which both sides closed at once.
	case *amqp.ChannelFlow:
		if !m.Active {
			return amqp.Errorf(amqp.NotImplemented, "active=false")
		}
		return ch.answer(false, &amqp.ChannelFlowOK{Active: true}, nil)
	case *amqp.AccessRequest:
		return ch.answer(false, &amqp.AccessRequestOK{Ticket: 1}, nil)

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
		return ch.declareQueue(m)
	case *amqp.QueueBind:
		binding, err := ch.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
		if err != nil {
			return err
		}
		return ch.answer(m.NoWait, &amqp.QueueBindOK{}, session.Bind(ctx, binding))
	case *amqp.QueueUnbind:
		binding, err := ch.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
		if err != nil {
			return err
		}
		return ch.answer(false, &amqp.QueueUnbindOK{}, session.Unbind(ctx, binding))
	case *amqp.QueuePurge:
		return ch.purgeQueue(m)
	case *amqp.QueueDelete:
		return ch.deleteQueue(m)

	case *amqp.BasicQos:
		return ch.qos(m)
	case *amqp.BasicConsume:
		return ch.consume(m)
	case *amqp.BasicCancel:
		return ch.cancel(m)
	case *amqp.BasicCancelOK:
		return nil // Some clients answer our basic.cancel, although it says no-wait.
	case *amqp.BasicGet:
		return ch.get(m)
	case *amqp.BasicRecover:
		return ch.recover(m.Requeue, true)
	case *amqp.BasicRecoverAsync:
		return ch.recover(m.Requeue, false)

	case *amqp.ConfirmSelect:
		return ch.answer(m.NoWait, &amqp.ConfirmSelectOK{}, ch.selectConfirms())
	case *amqp.TxSelect:
		return ch.answer(false, &amqp.TxSelectOK{}, ch.selectTransactions())
	case *amqp.TxCommit:
		return ch.answer(false, &amqp.TxCommitOK{}, ch.commit())
	case *amqp.TxRollback:
		return ch.answer(false, &amqp.TxRollbackOK{}, ch.rollback())
	}
	return amqp.Errorf(amqp.CommandInvalid, "unimplemented method")
}

// answer sends ok if the request succeeded and the client waits for it.
func (ch *channel) answer(noWait bool, ok amqp.Method, err error) error {
	if err == nil && !noWait {
		ch.send(ok)
	}
	return err
}

func exchangeBinding(m *amqp.ExchangeBind) topology.Binding {
	return topology.Binding{
		Source: m.Source, Destination: exchange.Destination{Name: m.Destination, Exchange: true}, Key: m.RoutingKey, Arguments: m.Arguments,
	}
}

func (ch *channel) queueBinding(name, source, key string, arguments amqp.Table) (topology.Binding, error) {
	if name == "" && key == "" {
		key = ch.lastQueue
	}
	name, err := ch.queueName(name)
	return topology.Binding{Source: source, Destination: exchange.Destination{Name: name}, Key: key, Arguments: arguments}, err
}

// queueName reads an empty name as the channel's last declared queue.
func (ch *channel) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue != "":
		return ch.lastQueue, nil
	}
	return "", amqp.Errorf(amqp.NotFound, "no previously declared queue")
}

// describeQueue names a queue as error texts do.
func (ch *channel) describeQueue(name string) string {
	return "queue '" + name + "' in vhost '" + ch.conn.client.vhost + "'"
}

func (ch *channel) declareQueue(m *amqp.QueueDeclare) error {
	c := ch.conn
	if m.Queue == replyQueue || strings.HasPrefix(m.Queue, replyPrefix) {
		if m.Queue != replyQueue && !c.server.replies.exists(c.ctx, c.client.vhost, m.Queue) {
			return amqp.Errorf(amqp.NotFound, "no %s", ch.describeQueue(m.Queue))
		}
		return ch.answer(m.NoWait, &amqp.QueueDeclareOK{Queue: m.Queue, Consumers: 1}, nil)
	}
	declared, err := c.session.DeclareQueue(c.ctx, core.QueueSpec{
		Name: m.Queue, Passive: m.Passive, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	})
	if err != nil {
		return err
	}
	ch.lastQueue = declared.Queue.Name
	return ch.answer(m.NoWait, &amqp.QueueDeclareOK{Queue: ch.lastQueue, Messages: declared.Messages, Consumers: declared.Consumers}, nil)
}

func (ch *channel) purgeQueue(m *amqp.QueuePurge) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	count, err := ch.conn.session.PurgeQueue(ch.conn.ctx, name)
	return ch.answer(m.NoWait, &amqp.QueuePurgeOK{Messages: count}, err)
}

func (ch *channel) deleteQueue(m *amqp.QueueDelete) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	count, err := ch.conn.session.DeleteQueue(ch.conn.ctx, name, m.IfUnused, m.IfEmpty)
	return ch.answer(m.NoWait, &amqp.QueueDeleteOK{Messages: count}, err)
}
