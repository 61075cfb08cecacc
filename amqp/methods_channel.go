package amqp

import "github.com/warrenmq/warren/internal/codec"

// ChannelOpen opens the frame's channel.
type ChannelOpen struct{}

func (*ChannelOpen) walk(c *codec.Coder) { codeReservedShortString(c) }

// ChannelOpenOK answers a ChannelOpen.
type ChannelOpenOK struct{}

func (*ChannelOpenOK) walk(c *codec.Coder) { codeReservedLongString(c) }

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

func (m *ChannelFlow) walk(c *codec.Coder) { codeBits(c, &m.Active) }

// ChannelFlowOK answers a ChannelFlow.
type ChannelFlowOK struct{ Active bool }

func (m *ChannelFlowOK) walk(c *codec.Coder) { codeBits(c, &m.Active) }

// ChannelClose ends a channel, from either side.
type ChannelClose ConnectionClose

func (m *ChannelClose) walk(c *codec.Coder) { (*ConnectionClose)(m).walk(c) }

// ChannelCloseOK answers a ChannelClose.
type ChannelCloseOK struct{ noArguments }

// AccessRequest is left over from AMQP 0-8, and has no effect.
type AccessRequest struct {
	Realm                                   string
	Exclusive, Passive, Active, Write, Read bool
}

func (m *AccessRequest) walk(c *codec.Coder) {
	codeShortString(c, &m.Realm)
	codeBits(c, &m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOK answers an AccessRequest.
type AccessRequestOK struct{ Ticket uint16 }

func (m *AccessRequestOK) walk(c *codec.Coder) { codeShort(c, &m.Ticket) }

// ConfirmSelect turns publisher confirms on.
type ConfirmSelect struct{ NoWait bool }

func (m *ConfirmSelect) walk(c *codec.Coder) { codeBits(c, &m.NoWait) }

// ConfirmSelectOK answers a ConfirmSelect.
type ConfirmSelectOK struct{ noArguments }

// TxSelect makes a channel transactional.
type TxSelect struct{ noArguments }

// TxSelectOK answers a TxSelect.
type TxSelectOK struct{ noArguments }

// TxCommit carries out the transaction.
type TxCommit struct{ noArguments }

// TxCommitOK answers a TxCommit.
type TxCommitOK struct{ noArguments }

// TxRollback abandons the transaction.
type TxRollback struct{ noArguments }

// TxRollbackOK answers a TxRollback.
type TxRollbackOK struct{ noArguments }
