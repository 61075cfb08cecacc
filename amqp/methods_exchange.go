package amqp

import "github.com/warrenmq/warren/internal/codec"

// ExchangeDeclare creates an exchange or checks that it exists.
type ExchangeDeclare struct {
	Exchange                                       string
	Type                                           string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      Table
}

// ID implements Method.
func (*ExchangeDeclare) ID() MethodID { return ExchangeDeclareID }

func (m *ExchangeDeclare) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Exchange)
	codeName(c, &m.Type)
	codeBits(c, &m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// ExchangeDeclareOK answers an ExchangeDeclare.
type ExchangeDeclareOK struct{}

// ID implements Method.
func (*ExchangeDeclareOK) ID() MethodID { return ExchangeDeclareOKID }

func (*ExchangeDeclareOK) walk(*codec.Coder) {}

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

// ID implements Method.
func (*ExchangeDelete) ID() MethodID { return ExchangeDeleteID }

func (m *ExchangeDelete) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Exchange)
	codeBits(c, &m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOK answers an ExchangeDelete.
type ExchangeDeleteOK struct{}

// ID implements Method.
func (*ExchangeDeleteOK) ID() MethodID { return ExchangeDeleteOKID }

func (*ExchangeDeleteOK) walk(*codec.Coder) {}

// ExchangeBind binds one exchange to another.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

// ID implements Method.
func (*ExchangeBind) ID() MethodID { return ExchangeBindID }

func (m *ExchangeBind) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Destination)
	codeName(c, &m.Source)
	codeName(c, &m.RoutingKey)
	codeBits(c, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// ExchangeBindOK answers an ExchangeBind.
type ExchangeBindOK struct{}

// ID implements Method.
func (*ExchangeBindOK) ID() MethodID { return ExchangeBindOKID }

func (*ExchangeBindOK) walk(*codec.Coder) {}

// ExchangeUnbind takes back an ExchangeBind.
type ExchangeUnbind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   Table
}

// ID implements Method.
func (*ExchangeUnbind) ID() MethodID { return ExchangeUnbindID }

func (m *ExchangeUnbind) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Destination)
	codeName(c, &m.Source)
	codeName(c, &m.RoutingKey)
	codeBits(c, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// ExchangeUnbindOK answers an ExchangeUnbind.
type ExchangeUnbindOK struct{}

// ID implements Method.
func (*ExchangeUnbindOK) ID() MethodID { return ExchangeUnbindOKID }

func (*ExchangeUnbindOK) walk(*codec.Coder) {}
