package amqp

import "github.com/warrenmq/warren/internal/codec"

// QueueDeclare creates a queue or checks that it exists.
type QueueDeclare struct {
	Queue                                           string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	Arguments                                       Table
}

func (m *QueueDeclare) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeBits(c, &m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// QueueDeclareOK answers a QueueDeclare.
type QueueDeclareOK struct {
	Queue     string
	Messages  uint32
	Consumers uint32
}

func (m *QueueDeclareOK) walk(c *codec.Coder) {
	codeShortString(c, &m.Queue)
	codeLong(c, &m.Messages)
	codeLong(c, &m.Consumers)
}

// QueueBind binds a queue to an exchange.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  Table
}

func (m *QueueBind) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeName(c, &m.Exchange)
	codeName(c, &m.RoutingKey)
	codeBits(c, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// QueueBindOK answers a QueueBind.
type QueueBindOK struct{ noArguments }

// QueuePurge drops a queue's ready messages.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

func (m *QueuePurge) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeBits(c, &m.NoWait)
}

// QueuePurgeOK answers a QueuePurge.
type QueuePurgeOK struct{ Messages uint32 }

func (m *QueuePurgeOK) walk(c *codec.Coder) { codeLong(c, &m.Messages) }

// QueueDelete deletes a queue.
type QueueDelete struct {
	Queue                     string
	IfUnused, IfEmpty, NoWait bool
}

func (m *QueueDelete) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeBits(c, &m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOK answers a QueueDelete.
type QueueDeleteOK struct{ Messages uint32 }

func (m *QueueDeleteOK) walk(c *codec.Coder) { codeLong(c, &m.Messages) }

// QueueUnbind takes back a QueueBind.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  Table
}

func (m *QueueUnbind) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeName(c, &m.Exchange)
	codeName(c, &m.RoutingKey)
	codeTable(c, &m.Arguments)
}

// QueueUnbindOK answers a QueueUnbind.
type QueueUnbindOK struct{ noArguments }
