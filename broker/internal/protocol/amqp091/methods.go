package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/queue/wire"
)

func (ch *channel) method(id amqp.MethodID, payload []byte) error {
	switch id {
	case amqp.BasicPublishID:
		return ch.publishing.begin(payload)
	case amqp.BasicAckID:
		var m amqp.BasicAck
		if err := m.Decode(payload); err != nil {
			return err
		}
		return ch.settle(m.DeliveryTag, m.Multiple, wire.Ack)
	default:
	}
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case nil:
		return err
	case *amqp.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, requeueOrDiscard(m.Requeue, wire.Requeue))
	case *amqp.BasicReject:
		return ch.settle(m.DeliveryTag, false, requeueOrDiscard(m.Requeue, wire.RequeueFailed))
	}
	ch.flush()
	return ch.request(m)
}

func requeueOrDiscard(requeue bool, how wire.Outcome) wire.Outcome {
	if requeue {
		return how
	}
	return wire.Discard
}

func (ch *channel) settle(tag uint64, multiple bool, outcome wire.Outcome) error {
	if ch.tx != nil {
		return ch.tx.Settle(tag, multiple, outcome)
	}
	return ch.consuming.subscriber.Settle(tag, multiple, outcome)
}

// request carries out a method that may wait.
func (ch *channel) request(m amqp.Method) error {
	switch m := m.(type) {
	case *amqp.ChannelOpen:
		return amqp.Errorf(amqp.ChannelError, "second 'channel.open' seen")
	case *amqp.ChannelClose:
		ch.detach(wire.RequeueFailed).Await(ch.conn.ctx)
		ch.remove(true)
		return nil
	case *amqp.ChannelCloseOK:
		return nil // It is for an earlier channel of this number, which both sides closed at once.
	case *amqp.ChannelFlow:
		if !m.Active {
			return amqp.Errorf(amqp.NotImplemented, "active=false")
		}
		return ch.answer(false, &amqp.ChannelFlowOK{Active: true}, nil)
	case *amqp.AccessRequest:
		return ch.answer(false, &amqp.AccessRequestOK{Ticket: 1}, nil)

	case *amqp.BasicQos:
		return ch.consuming.qos(m)
	case *amqp.BasicConsume:
		return ch.consuming.consume(m)
	case *amqp.BasicCancel:
		return ch.answer(m.NoWait, &amqp.BasicCancelOK{ConsumerTag: m.ConsumerTag}, ch.consuming.cancel(m.ConsumerTag))
	case *amqp.BasicCancelOK:
		return nil // Some clients answer our basic.cancel, although it says no-wait.
	case *amqp.BasicGet:
		return ch.consuming.get(m)
	case *amqp.BasicRecover:
		return ch.consuming.recover(m.Requeue, func() { ch.send(&amqp.BasicRecoverOK{}) })
	case *amqp.BasicRecoverAsync:
		return ch.consuming.recover(m.Requeue, func() {})

	case *amqp.ConfirmSelect:
		return ch.answer(m.NoWait, &amqp.ConfirmSelectOK{}, ch.selectConfirms())
	case *amqp.TxSelect:
		return ch.answer(false, &amqp.TxSelectOK{}, ch.selectTransactions())
	case *amqp.TxCommit:
		if ch.tx == nil {
			return errNotTransactional()
		}
		return ch.answer(false, &amqp.TxCommitOK{}, ch.tx.Commit(ch.conn.ctx))
	case *amqp.TxRollback:
		if ch.tx == nil {
			return errNotTransactional()
		}
		ch.tx.Rollback()
		return ch.answer(false, &amqp.TxRollbackOK{}, nil)
	}
	return ch.declaring.request(m)
}

// answer sends ok if the request succeeded and the client waits for it.
func (ch *channel) answer(noWait bool, ok amqp.Method, err error) error {
	if err == nil && !noWait {
		ch.send(ok)
	}
	return err
}

func errNotTransactional() error {
	return amqp.Errorf(amqp.PreconditionFailed, "channel is not transactional")
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.publishing.confirms == nil {
		ch.publishing.confirms = new(confirmer)
	}
	return nil
}

func (ch *channel) selectTransactions() error {
	if ch.publishing.confirms != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	ch.publishing.prepare()
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.tx == nil {
		ch.tx = core.NewTransaction(ch.publishing.publisher, ch.consuming.subscriber)
	}
	return nil
}
