package amqp

import "github.com/warrenmq/warren/internal/codec"

// ChannelOpen opens the frame's channel.
type ChannelOpen struct{}

// ID implements Method.
func (*ChannelOpen) ID() MethodID { return ChannelOpenID }

func (*ChannelOpen) walk(c *codec.Coder) { codeReservedShortString(c) }

// ChannelOpenOK answers a ChannelOpen.
type ChannelOpenOK struct{}

// ID implements Method.
func (*ChannelOpenOK) ID() MethodID { return ChannelOpenOKID }

func (*ChannelOpenOK) walk(c *codec.Coder) { codeReservedLongString(c) }

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

// ID implements Method.
func (*ChannelFlow) ID() MethodID { return ChannelFlowID }

func (m *ChannelFlow) walk(c *codec.Coder) { codeBits(c, &m.Active) }

// ChannelFlowOK answers a ChannelFlow.
type ChannelFlowOK struct{ Active bool }

// ID implements Method.
func (*ChannelFlowOK) ID() MethodID { return ChannelFlowOKID }

func (m *ChannelFlowOK) walk(c *codec.Coder) { codeBits(c, &m.Active) }

// ChannelClose ends a channel, from either side.
type ChannelClose struct {
	Code  ReplyCode
	Text  string
	Cause MethodID
}

// ID implements Method.
func (*ChannelClose) ID() MethodID { return ChannelCloseID }

func (m *ChannelClose) walk(c *codec.Coder) {
	codeShort(c, &m.Code)
	codeShortString(c, &m.Text)
	codeLong(c, &m.Cause)
}

// ChannelCloseOK answers a ChannelClose.
type ChannelCloseOK struct{}

// ID implements Method.
func (*ChannelCloseOK) ID() MethodID { return ChannelCloseOKID }

func (*ChannelCloseOK) walk(*codec.Coder) {}

// AccessRequest is left over from AMQP 0-8, and has no effect.
type AccessRequest struct {
	Realm                                   string
	Exclusive, Passive, Active, Write, Read bool
}

// ID implements Method.
func (*AccessRequest) ID() MethodID { return AccessRequestID }

func (m *AccessRequest) walk(c *codec.Coder) {
	codeShortString(c, &m.Realm)
	codeBits(c, &m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOK answers an AccessRequest.
type AccessRequestOK struct{ Ticket uint16 }

// ID implements Method.
func (*AccessRequestOK) ID() MethodID { return AccessRequestOKID }

func (m *AccessRequestOK) walk(c *codec.Coder) { codeShort(c, &m.Ticket) }

// ConfirmSelect turns publisher confirms on.
type ConfirmSelect struct{ NoWait bool }

// ID implements Method.
func (*ConfirmSelect) ID() MethodID { return ConfirmSelectID }

func (m *ConfirmSelect) walk(c *codec.Coder) { codeBits(c, &m.NoWait) }

// ConfirmSelectOK answers a ConfirmSelect.
type ConfirmSelectOK struct{}

// ID implements Method.
func (*ConfirmSelectOK) ID() MethodID { return ConfirmSelectOKID }

func (*ConfirmSelectOK) walk(*codec.Coder) {}

// TxSelect makes a channel transactional.
type TxSelect struct{}

// ID implements Method.
func (*TxSelect) ID() MethodID { return TxSelectID }

func (*TxSelect) walk(*codec.Coder) {}

// TxSelectOK answers a TxSelect.
type TxSelectOK struct{}

// ID implements Method.
func (*TxSelectOK) ID() MethodID { return TxSelectOKID }

func (*TxSelectOK) walk(*codec.Coder) {}

// TxCommit carries out the transaction.
type TxCommit struct{}

// ID implements Method.
func (*TxCommit) ID() MethodID { return TxCommitID }

func (*TxCommit) walk(*codec.Coder) {}

// TxCommitOK answers a TxCommit.
type TxCommitOK struct{}

// ID implements Method.
func (*TxCommitOK) ID() MethodID { return TxCommitOKID }

func (*TxCommitOK) walk(*codec.Coder) {}

// TxRollback abandons the transaction.
type TxRollback struct{}

// ID implements Method.
func (*TxRollback) ID() MethodID { return TxRollbackID }

func (*TxRollback) walk(*codec.Coder) {}

// TxRollbackOK answers a TxRollback.
type TxRollbackOK struct{}

// ID implements Method.
func (*TxRollbackOK) ID() MethodID { return TxRollbackOKID }

func (*TxRollbackOK) walk(*codec.Coder) {}
