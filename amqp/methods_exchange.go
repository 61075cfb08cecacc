package amqp

// ExchangeDeclare creates an exchange or checks that it exists.
type ExchangeDeclare struct {
	Exchange                                       string
	Type                                           string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      Table
}

// ID implements Method.
func (*ExchangeDeclare) ID() MethodID { return ExchangeDeclareID }

func (m *ExchangeDeclare) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Exchange)
	c.name(&m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOK answers an ExchangeDeclare.
type ExchangeDeclareOK struct{}

// ID implements Method.
func (*ExchangeDeclareOK) ID() MethodID { return ExchangeDeclareOKID }

func (*ExchangeDeclareOK) walk(*coder) {}

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

// ID implements Method.
func (*ExchangeDelete) ID() MethodID { return ExchangeDeleteID }

func (m *ExchangeDelete) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOK answers an ExchangeDelete.
type ExchangeDeleteOK struct{}

// ID implements Method.
func (*ExchangeDeleteOK) ID() MethodID { return ExchangeDeleteOKID }

func (*ExchangeDeleteOK) walk(*coder) {}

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

func (m *ExchangeBind) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Destination)
	c.name(&m.Source)
	c.name(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOK answers an ExchangeBind.
type ExchangeBindOK struct{}

// ID implements Method.
func (*ExchangeBindOK) ID() MethodID { return ExchangeBindOKID }

func (*ExchangeBindOK) walk(*coder) {}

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

func (m *ExchangeUnbind) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Destination)
	c.name(&m.Source)
	c.name(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeUnbindOK answers an ExchangeUnbind.
type ExchangeUnbindOK struct{}

// ID implements Method.
func (*ExchangeUnbindOK) ID() MethodID { return ExchangeUnbindOKID }

func (*ExchangeUnbindOK) walk(*coder) {}
