package amqp

import "github.com/warrenmq/warren/internal/codec"

// ExchangeDeclare creates an exchange or checks that it exists.
type ExchangeDeclare struct {
	Exchange                                       string
	Type                                           string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      Table
}

func (m *ExchangeDeclare) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Exchange)
	codeName(c, &m.Type)
	codeBits(c, &m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// ExchangeDeclareOK answers an ExchangeDeclare.
type ExchangeDeclareOK struct{ noArguments }

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

func (m *ExchangeDelete) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Exchange)
	codeBits(c, &m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOK answers an ExchangeDelete.
type ExchangeDeleteOK struct{ noArguments }

// ExchangeBind binds one exchange to another.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

func (m *ExchangeBind) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Destination)
	codeName(c, &m.Source)
	codeName(c, &m.RoutingKey)
	codeBits(c, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// ExchangeBindOK answers an ExchangeBind.
type ExchangeBindOK struct{ noArguments }

// ExchangeUnbind takes back an ExchangeBind.
type ExchangeUnbind ExchangeBind

func (m *ExchangeUnbind) walk(c *codec.Coder) { (*ExchangeBind)(m).walk(c) }

// ExchangeUnbindOK answers an ExchangeUnbind.
type ExchangeUnbindOK struct{ noArguments }
