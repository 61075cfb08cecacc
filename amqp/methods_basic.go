package amqp

// BasicQos sets the prefetch limit.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// ID implements Method.
func (*BasicQos) ID() MethodID { return BasicQosID }

func (m *BasicQos) walk(c *coder) {
	c.long(&m.PrefetchSize)
	c.short(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOK answers a BasicQos.
type BasicQosOK struct{}

// ID implements Method.
func (*BasicQosOK) ID() MethodID { return BasicQosOKID }

func (*BasicQosOK) walk(*coder) {}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue                             string
	ConsumerTag                       string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         Table
}

// ID implements Method.
func (*BasicConsume) ID() MethodID { return BasicConsumeID }

func (m *BasicConsume) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Queue)
	c.name(&m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOK answers a BasicConsume.
type BasicConsumeOK struct{ ConsumerTag string }

// ID implements Method.
func (*BasicConsumeOK) ID() MethodID { return BasicConsumeOKID }

func (m *BasicConsumeOK) walk(c *coder) { c.shortString(&m.ConsumerTag) }

// BasicCancel ends a consumer, from either side.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// ID implements Method.
func (*BasicCancel) ID() MethodID { return BasicCancelID }

func (m *BasicCancel) walk(c *coder) {
	c.name(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOK answers a BasicCancel.
type BasicCancelOK struct{ ConsumerTag string }

// ID implements Method.
func (*BasicCancelOK) ID() MethodID { return BasicCancelOKID }

func (m *BasicCancelOK) walk(c *coder) { c.shortString(&m.ConsumerTag) }

// BasicPublish precedes a message. Decoded, it borrows its payload.
type BasicPublish struct {
	Exchange             []byte
	RoutingKey           []byte
	Mandatory, Immediate bool
}

// ID implements Method.
func (*BasicPublish) ID() MethodID { return BasicPublishID }

func (m *BasicPublish) walk(c *coder) {
	c.reservedShort()
	c.borrowed(&m.Exchange)
	c.borrowed(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn precedes a mandatory message that reached no queue.
type BasicReturn struct {
	Code       ReplyCode
	Text       string
	Exchange   string
	RoutingKey string
}

// ID implements Method.
func (*BasicReturn) ID() MethodID { return BasicReturnID }

func (m *BasicReturn) walk(c *coder) {
	c.code(&m.Code)
	c.shortString(&m.Text)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicDeliver precedes a message for a consumer.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// ID implements Method.
func (*BasicDeliver) ID() MethodID { return BasicDeliverID }

func (m *BasicDeliver) walk(c *coder) {
	c.shortString(&m.ConsumerTag)
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

// ID implements Method.
func (*BasicGet) ID() MethodID { return BasicGetID }

func (m *BasicGet) walk(c *coder) {
	c.reservedShort()
	c.name(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOK precedes the message that answers a BasicGet.
type BasicGetOK struct {
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
	Messages    uint32
}

// ID implements Method.
func (*BasicGetOK) ID() MethodID { return BasicGetOKID }

func (m *BasicGetOK) walk(c *coder) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.long(&m.Messages)
}

// BasicGetEmpty answers a BasicGet on an empty queue.
type BasicGetEmpty struct{}

// ID implements Method.
func (*BasicGetEmpty) ID() MethodID { return BasicGetEmptyID }

func (*BasicGetEmpty) walk(c *coder) { c.reservedShortString() }

// BasicAck settles deliveries, or confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// ID implements Method.
func (*BasicAck) ID() MethodID { return BasicAckID }

func (m *BasicAck) walk(c *coder) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// ID implements Method.
func (*BasicReject) ID() MethodID { return BasicRejectID }

func (m *BasicReject) walk(c *coder) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is a BasicRecover that gets no answer.
type BasicRecoverAsync struct{ Requeue bool }

// ID implements Method.
func (*BasicRecoverAsync) ID() MethodID { return BasicRecoverAsyncID }

func (m *BasicRecoverAsync) walk(c *coder) { c.bits(&m.Requeue) }

// BasicRecover gives back all of a channel's unsettled deliveries.
type BasicRecover struct{ Requeue bool }

// ID implements Method.
func (*BasicRecover) ID() MethodID { return BasicRecoverID }

func (m *BasicRecover) walk(c *coder) { c.bits(&m.Requeue) }

// BasicRecoverOK answers a BasicRecover.
type BasicRecoverOK struct{}

// ID implements Method.
func (*BasicRecoverOK) ID() MethodID { return BasicRecoverOKID }

func (*BasicRecoverOK) walk(*coder) {}

// BasicNack refuses deliveries, or publishes.
type BasicNack struct {
	DeliveryTag       uint64
	Multiple, Requeue bool
}

// ID implements Method.
func (*BasicNack) ID() MethodID { return BasicNackID }

func (m *BasicNack) walk(c *coder) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}
