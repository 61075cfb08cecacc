package amqp

import "fmt"

// MethodID is a method's class id (high half) and method id (low half).
type MethodID uint32

// The ids that are needed without a Method at hand, such as for PeekMethod.
const (
	ConnectionOpenID    MethodID = 10<<16 | 40
	ConnectionCloseID   MethodID = 10<<16 | 50
	ConnectionCloseOKID MethodID = 10<<16 | 51
	ChannelOpenID       MethodID = 20<<16 | 10
	ChannelCloseID      MethodID = 20<<16 | 40
	ChannelCloseOKID    MethodID = 20<<16 | 41
	QueueDeclareID      MethodID = 50<<16 | 10
	BasicQosID          MethodID = 60<<16 | 10
	BasicConsumeID      MethodID = 60<<16 | 20
	BasicCancelID       MethodID = 60<<16 | 30
	BasicPublishID      MethodID = 60<<16 | 40
	BasicDeliverID      MethodID = 60<<16 | 60
	BasicGetID          MethodID = 60<<16 | 70
	BasicAckID          MethodID = 60<<16 | 80
	BasicRejectID       MethodID = 60<<16 | 90
	BasicNackID         MethodID = 60<<16 | 120
	TxCommitID          MethodID = 90<<16 | 20
)

func (*ConnectionStart) ID() MethodID          { return 10<<16 | 10 }
func (*ConnectionStartOK) ID() MethodID        { return 10<<16 | 11 }
func (*ConnectionSecure) ID() MethodID         { return 10<<16 | 20 }
func (*ConnectionSecureOK) ID() MethodID       { return 10<<16 | 21 }
func (*ConnectionTune) ID() MethodID           { return 10<<16 | 30 }
func (*ConnectionTuneOK) ID() MethodID         { return 10<<16 | 31 }
func (*ConnectionOpen) ID() MethodID           { return ConnectionOpenID }
func (*ConnectionOpenOK) ID() MethodID         { return 10<<16 | 41 }
func (*ConnectionClose) ID() MethodID          { return ConnectionCloseID }
func (*ConnectionCloseOK) ID() MethodID        { return ConnectionCloseOKID }
func (*ConnectionBlocked) ID() MethodID        { return 10<<16 | 60 }
func (*ConnectionUnblocked) ID() MethodID      { return 10<<16 | 61 }
func (*ConnectionUpdateSecret) ID() MethodID   { return 10<<16 | 70 }
func (*ConnectionUpdateSecretOK) ID() MethodID { return 10<<16 | 71 }

func (*ChannelOpen) ID() MethodID    { return ChannelOpenID }
func (*ChannelOpenOK) ID() MethodID  { return 20<<16 | 11 }
func (*ChannelFlow) ID() MethodID    { return 20<<16 | 20 }
func (*ChannelFlowOK) ID() MethodID  { return 20<<16 | 21 }
func (*ChannelClose) ID() MethodID   { return ChannelCloseID }
func (*ChannelCloseOK) ID() MethodID { return ChannelCloseOKID }

func (*AccessRequest) ID() MethodID   { return 30<<16 | 10 }
func (*AccessRequestOK) ID() MethodID { return 30<<16 | 11 }

func (*ExchangeDeclare) ID() MethodID   { return 40<<16 | 10 }
func (*ExchangeDeclareOK) ID() MethodID { return 40<<16 | 11 }
func (*ExchangeDelete) ID() MethodID    { return 40<<16 | 20 }
func (*ExchangeDeleteOK) ID() MethodID  { return 40<<16 | 21 }
func (*ExchangeBind) ID() MethodID      { return 40<<16 | 30 }
func (*ExchangeBindOK) ID() MethodID    { return 40<<16 | 31 }
func (*ExchangeUnbind) ID() MethodID    { return 40<<16 | 40 }
func (*ExchangeUnbindOK) ID() MethodID  { return 40<<16 | 51 }

func (*QueueDeclare) ID() MethodID   { return QueueDeclareID }
func (*QueueDeclareOK) ID() MethodID { return 50<<16 | 11 }
func (*QueueBind) ID() MethodID      { return 50<<16 | 20 }
func (*QueueBindOK) ID() MethodID    { return 50<<16 | 21 }
func (*QueuePurge) ID() MethodID     { return 50<<16 | 30 }
func (*QueuePurgeOK) ID() MethodID   { return 50<<16 | 31 }
func (*QueueDelete) ID() MethodID    { return 50<<16 | 40 }
func (*QueueDeleteOK) ID() MethodID  { return 50<<16 | 41 }
func (*QueueUnbind) ID() MethodID    { return 50<<16 | 50 }
func (*QueueUnbindOK) ID() MethodID  { return 50<<16 | 51 }

func (*BasicQos) ID() MethodID          { return BasicQosID }
func (*BasicQosOK) ID() MethodID        { return 60<<16 | 11 }
func (*BasicConsume) ID() MethodID      { return BasicConsumeID }
func (*BasicConsumeOK) ID() MethodID    { return 60<<16 | 21 }
func (*BasicCancel) ID() MethodID       { return BasicCancelID }
func (*BasicCancelOK) ID() MethodID     { return 60<<16 | 31 }
func (*BasicPublish) ID() MethodID      { return BasicPublishID }
func (*BasicReturn) ID() MethodID       { return 60<<16 | 50 }
func (*BasicDeliver) ID() MethodID      { return BasicDeliverID }
func (*BasicGet) ID() MethodID          { return BasicGetID }
func (*BasicGetOK) ID() MethodID        { return 60<<16 | 71 }
func (*BasicGetEmpty) ID() MethodID     { return 60<<16 | 72 }
func (*BasicAck) ID() MethodID          { return BasicAckID }
func (*BasicReject) ID() MethodID       { return BasicRejectID }
func (*BasicRecoverAsync) ID() MethodID { return 60<<16 | 100 }
func (*BasicRecover) ID() MethodID      { return 60<<16 | 110 }
func (*BasicRecoverOK) ID() MethodID    { return 60<<16 | 111 }
func (*BasicNack) ID() MethodID         { return BasicNackID }

func (*ConfirmSelect) ID() MethodID   { return 85<<16 | 10 }
func (*ConfirmSelectOK) ID() MethodID { return 85<<16 | 11 }

func (*TxSelect) ID() MethodID     { return 90<<16 | 10 }
func (*TxSelectOK) ID() MethodID   { return 90<<16 | 11 }
func (*TxCommit) ID() MethodID     { return TxCommitID }
func (*TxCommitOK) ID() MethodID   { return 90<<16 | 21 }
func (*TxRollback) ID() MethodID   { return 90<<16 | 30 }
func (*TxRollbackOK) ID() MethodID { return 90<<16 | 31 }

// methods lists every method that can be decoded.
var methods = byID(
	define[ConnectionStart]("connection.start"),
	define[ConnectionStartOK]("connection.start-ok"),
	define[ConnectionSecure]("connection.secure"),
	define[ConnectionSecureOK]("connection.secure-ok"),
	define[ConnectionTune]("connection.tune"),
	define[ConnectionTuneOK]("connection.tune-ok"),
	define[ConnectionOpen]("connection.open"),
	define[ConnectionOpenOK]("connection.open-ok"),
	define[ConnectionClose]("connection.close"),
	define[ConnectionCloseOK]("connection.close-ok"),
	define[ConnectionBlocked]("connection.blocked"),
	define[ConnectionUnblocked]("connection.unblocked"),
	define[ConnectionUpdateSecret]("connection.update-secret"),
	define[ConnectionUpdateSecretOK]("connection.update-secret-ok"),
	define[ChannelOpen]("channel.open"),
	define[ChannelOpenOK]("channel.open-ok"),
	define[ChannelFlow]("channel.flow"),
	define[ChannelFlowOK]("channel.flow-ok"),
	define[ChannelClose]("channel.close"),
	define[ChannelCloseOK]("channel.close-ok"),
	define[AccessRequest]("access.request"),
	define[AccessRequestOK]("access.request-ok"),
	define[ExchangeDeclare]("exchange.declare"),
	define[ExchangeDeclareOK]("exchange.declare-ok"),
	define[ExchangeDelete]("exchange.delete"),
	define[ExchangeDeleteOK]("exchange.delete-ok"),
	define[ExchangeBind]("exchange.bind"),
	define[ExchangeBindOK]("exchange.bind-ok"),
	define[ExchangeUnbind]("exchange.unbind"),
	define[ExchangeUnbindOK]("exchange.unbind-ok"),
	define[QueueDeclare]("queue.declare"),
	define[QueueDeclareOK]("queue.declare-ok"),
	define[QueueBind]("queue.bind"),
	define[QueueBindOK]("queue.bind-ok"),
	define[QueuePurge]("queue.purge"),
	define[QueuePurgeOK]("queue.purge-ok"),
	define[QueueDelete]("queue.delete"),
	define[QueueDeleteOK]("queue.delete-ok"),
	define[QueueUnbind]("queue.unbind"),
	define[QueueUnbindOK]("queue.unbind-ok"),
	define[BasicQos]("basic.qos"),
	define[BasicQosOK]("basic.qos-ok"),
	define[BasicConsume]("basic.consume"),
	define[BasicConsumeOK]("basic.consume-ok"),
	define[BasicCancel]("basic.cancel"),
	define[BasicCancelOK]("basic.cancel-ok"),
	define[BasicPublish]("basic.publish"),
	define[BasicReturn]("basic.return"),
	define[BasicDeliver]("basic.deliver"),
	define[BasicGet]("basic.get"),
	define[BasicGetOK]("basic.get-ok"),
	define[BasicGetEmpty]("basic.get-empty"),
	define[BasicAck]("basic.ack"),
	define[BasicReject]("basic.reject"),
	define[BasicRecoverAsync]("basic.recover-async"),
	define[BasicRecover]("basic.recover"),
	define[BasicRecoverOK]("basic.recover-ok"),
	define[BasicNack]("basic.nack"),
	define[ConfirmSelect]("confirm.select"),
	define[ConfirmSelectOK]("confirm.select-ok"),
	define[TxSelect]("tx.select"),
	define[TxSelectOK]("tx.select-ok"),
	define[TxCommit]("tx.commit"),
	define[TxCommitOK]("tx.commit-ok"),
	define[TxRollback]("tx.rollback"),
	define[TxRollbackOK]("tx.rollback-ok"),
)

// definition is a method's name, and a way to make an empty one.
type definition struct {
	name  string
	empty func() Method
}

func define[T any, M interface {
	*T
	Method
}](name string) definition {
	return definition{name, func() Method { return M(new(T)) }}
}

func byID(definitions ...definition) map[MethodID]definition {
	index := map[MethodID]definition{}
	for _, d := range definitions {
		index[d.empty().ID()] = d
	}
	return index
}

// Class returns the class id.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method id within the class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as basic.get-ok, or both ids if they are unknown.
func (id MethodID) String() string {
	if d, known := methods[id]; known {
		return d.name
	}
	return fmt.Sprintf("%d/%d", id.Class(), id.Method())
}
