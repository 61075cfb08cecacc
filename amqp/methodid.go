package amqp

import "fmt"

// MethodID is a method's class id (high half) and method id (low half).
type MethodID uint32

// The ids of all methods.
const (
	ConnectionStartID          MethodID = 10<<16 | 10
	ConnectionStartOKID        MethodID = 10<<16 | 11
	ConnectionSecureID         MethodID = 10<<16 | 20
	ConnectionSecureOKID       MethodID = 10<<16 | 21
	ConnectionTuneID           MethodID = 10<<16 | 30
	ConnectionTuneOKID         MethodID = 10<<16 | 31
	ConnectionOpenID           MethodID = 10<<16 | 40
	ConnectionOpenOKID         MethodID = 10<<16 | 41
	ConnectionCloseID          MethodID = 10<<16 | 50
	ConnectionCloseOKID        MethodID = 10<<16 | 51
	ConnectionBlockedID        MethodID = 10<<16 | 60
	ConnectionUnblockedID      MethodID = 10<<16 | 61
	ConnectionUpdateSecretID   MethodID = 10<<16 | 70
	ConnectionUpdateSecretOKID MethodID = 10<<16 | 71

	ChannelOpenID    MethodID = 20<<16 | 10
	ChannelOpenOKID  MethodID = 20<<16 | 11
	ChannelFlowID    MethodID = 20<<16 | 20
	ChannelFlowOKID  MethodID = 20<<16 | 21
	ChannelCloseID   MethodID = 20<<16 | 40
	ChannelCloseOKID MethodID = 20<<16 | 41

	AccessRequestID   MethodID = 30<<16 | 10
	AccessRequestOKID MethodID = 30<<16 | 11

	ExchangeDeclareID   MethodID = 40<<16 | 10
	ExchangeDeclareOKID MethodID = 40<<16 | 11
	ExchangeDeleteID    MethodID = 40<<16 | 20
	ExchangeDeleteOKID  MethodID = 40<<16 | 21
	ExchangeBindID      MethodID = 40<<16 | 30
	ExchangeBindOKID    MethodID = 40<<16 | 31
	ExchangeUnbindID    MethodID = 40<<16 | 40
	ExchangeUnbindOKID  MethodID = 40<<16 | 51

	QueueDeclareID   MethodID = 50<<16 | 10
	QueueDeclareOKID MethodID = 50<<16 | 11
	QueueBindID      MethodID = 50<<16 | 20
	QueueBindOKID    MethodID = 50<<16 | 21
	QueuePurgeID     MethodID = 50<<16 | 30
	QueuePurgeOKID   MethodID = 50<<16 | 31
	QueueDeleteID    MethodID = 50<<16 | 40
	QueueDeleteOKID  MethodID = 50<<16 | 41
	QueueUnbindID    MethodID = 50<<16 | 50
	QueueUnbindOKID  MethodID = 50<<16 | 51

	BasicQosID          MethodID = 60<<16 | 10
	BasicQosOKID        MethodID = 60<<16 | 11
	BasicConsumeID      MethodID = 60<<16 | 20
	BasicConsumeOKID    MethodID = 60<<16 | 21
	BasicCancelID       MethodID = 60<<16 | 30
	BasicCancelOKID     MethodID = 60<<16 | 31
	BasicPublishID      MethodID = 60<<16 | 40
	BasicReturnID       MethodID = 60<<16 | 50
	BasicDeliverID      MethodID = 60<<16 | 60
	BasicGetID          MethodID = 60<<16 | 70
	BasicGetOKID        MethodID = 60<<16 | 71
	BasicGetEmptyID     MethodID = 60<<16 | 72
	BasicAckID          MethodID = 60<<16 | 80
	BasicRejectID       MethodID = 60<<16 | 90
	BasicRecoverAsyncID MethodID = 60<<16 | 100
	BasicRecoverID      MethodID = 60<<16 | 110
	BasicRecoverOKID    MethodID = 60<<16 | 111
	BasicNackID         MethodID = 60<<16 | 120

	ConfirmSelectID   MethodID = 85<<16 | 10
	ConfirmSelectOKID MethodID = 85<<16 | 11

	TxSelectID     MethodID = 90<<16 | 10
	TxSelectOKID   MethodID = 90<<16 | 11
	TxCommitID     MethodID = 90<<16 | 20
	TxCommitOKID   MethodID = 90<<16 | 21
	TxRollbackID   MethodID = 90<<16 | 30
	TxRollbackOKID MethodID = 90<<16 | 31
)

// Class returns the class id.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method id within the class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as basic.get-ok, or both ids if they are unknown.
func (id MethodID) String() string {
	if name, m := id.describe(); m != nil {
		return name
	}
	return fmt.Sprintf("%d/%d", id.Class(), id.Method())
}

// describe returns the method's name and an empty one, or nil if it is unknown.
func (id MethodID) describe() (string, Method) {
	switch id {
	case ConnectionStartID:
		return "connection.start", new(ConnectionStart)
	case ConnectionStartOKID:
		return "connection.start-ok", new(ConnectionStartOK)
	case ConnectionSecureID:
		return "connection.secure", new(ConnectionSecure)
	case ConnectionSecureOKID:
		return "connection.secure-ok", new(ConnectionSecureOK)
	case ConnectionTuneID:
		return "connection.tune", new(ConnectionTune)
	case ConnectionTuneOKID:
		return "connection.tune-ok", new(ConnectionTuneOK)
	case ConnectionOpenID:
		return "connection.open", new(ConnectionOpen)
	case ConnectionOpenOKID:
		return "connection.open-ok", new(ConnectionOpenOK)
	case ConnectionCloseID:
		return "connection.close", new(ConnectionClose)
	case ConnectionCloseOKID:
		return "connection.close-ok", new(ConnectionCloseOK)
	case ConnectionBlockedID:
		return "connection.blocked", new(ConnectionBlocked)
	case ConnectionUnblockedID:
		return "connection.unblocked", new(ConnectionUnblocked)
	case ConnectionUpdateSecretID:
		return "connection.update-secret", new(ConnectionUpdateSecret)
	case ConnectionUpdateSecretOKID:
		return "connection.update-secret-ok", new(ConnectionUpdateSecretOK)
	case ChannelOpenID:
		return "channel.open", new(ChannelOpen)
	case ChannelOpenOKID:
		return "channel.open-ok", new(ChannelOpenOK)
	case ChannelFlowID:
		return "channel.flow", new(ChannelFlow)
	case ChannelFlowOKID:
		return "channel.flow-ok", new(ChannelFlowOK)
	case ChannelCloseID:
		return "channel.close", new(ChannelClose)
	case ChannelCloseOKID:
		return "channel.close-ok", new(ChannelCloseOK)
	case AccessRequestID:
		return "access.request", new(AccessRequest)
	case AccessRequestOKID:
		return "access.request-ok", new(AccessRequestOK)
	case ExchangeDeclareID:
		return "exchange.declare", new(ExchangeDeclare)
	case ExchangeDeclareOKID:
		return "exchange.declare-ok", new(ExchangeDeclareOK)
	case ExchangeDeleteID:
		return "exchange.delete", new(ExchangeDelete)
	case ExchangeDeleteOKID:
		return "exchange.delete-ok", new(ExchangeDeleteOK)
	case ExchangeBindID:
		return "exchange.bind", new(ExchangeBind)
	case ExchangeBindOKID:
		return "exchange.bind-ok", new(ExchangeBindOK)
	case ExchangeUnbindID:
		return "exchange.unbind", new(ExchangeUnbind)
	case ExchangeUnbindOKID:
		return "exchange.unbind-ok", new(ExchangeUnbindOK)
	case QueueDeclareID:
		return "queue.declare", new(QueueDeclare)
	case QueueDeclareOKID:
		return "queue.declare-ok", new(QueueDeclareOK)
	case QueueBindID:
		return "queue.bind", new(QueueBind)
	case QueueBindOKID:
		return "queue.bind-ok", new(QueueBindOK)
	case QueuePurgeID:
		return "queue.purge", new(QueuePurge)
	case QueuePurgeOKID:
		return "queue.purge-ok", new(QueuePurgeOK)
	case QueueDeleteID:
		return "queue.delete", new(QueueDelete)
	case QueueDeleteOKID:
		return "queue.delete-ok", new(QueueDeleteOK)
	case QueueUnbindID:
		return "queue.unbind", new(QueueUnbind)
	case QueueUnbindOKID:
		return "queue.unbind-ok", new(QueueUnbindOK)
	case BasicQosID:
		return "basic.qos", new(BasicQos)
	case BasicQosOKID:
		return "basic.qos-ok", new(BasicQosOK)
	case BasicConsumeID:
		return "basic.consume", new(BasicConsume)
	case BasicConsumeOKID:
		return "basic.consume-ok", new(BasicConsumeOK)
	case BasicCancelID:
		return "basic.cancel", new(BasicCancel)
	case BasicCancelOKID:
		return "basic.cancel-ok", new(BasicCancelOK)
	case BasicPublishID:
		return "basic.publish", new(BasicPublish)
	case BasicReturnID:
		return "basic.return", new(BasicReturn)
	case BasicDeliverID:
		return "basic.deliver", new(BasicDeliver)
	case BasicGetID:
		return "basic.get", new(BasicGet)
	case BasicGetOKID:
		return "basic.get-ok", new(BasicGetOK)
	case BasicGetEmptyID:
		return "basic.get-empty", new(BasicGetEmpty)
	case BasicAckID:
		return "basic.ack", new(BasicAck)
	case BasicRejectID:
		return "basic.reject", new(BasicReject)
	case BasicRecoverAsyncID:
		return "basic.recover-async", new(BasicRecoverAsync)
	case BasicRecoverID:
		return "basic.recover", new(BasicRecover)
	case BasicRecoverOKID:
		return "basic.recover-ok", new(BasicRecoverOK)
	case BasicNackID:
		return "basic.nack", new(BasicNack)
	case ConfirmSelectID:
		return "confirm.select", new(ConfirmSelect)
	case ConfirmSelectOKID:
		return "confirm.select-ok", new(ConfirmSelectOK)
	case TxSelectID:
		return "tx.select", new(TxSelect)
	case TxSelectOKID:
		return "tx.select-ok", new(TxSelectOK)
	case TxCommitID:
		return "tx.commit", new(TxCommit)
	case TxCommitOKID:
		return "tx.commit-ok", new(TxCommitOK)
	case TxRollbackID:
		return "tx.rollback", new(TxRollback)
	case TxRollbackOKID:
		return "tx.rollback-ok", new(TxRollbackOK)
	}
	return "", nil
}
