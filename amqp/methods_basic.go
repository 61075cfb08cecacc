package amqp

import "github.com/warrenmq/warren/internal/codec"

// BasicQos sets the prefetch limit.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

func (m *BasicQos) walk(c *codec.Coder) {
	codeLong(c, &m.PrefetchSize)
	codeShort(c, &m.PrefetchCount)
	codeBits(c, &m.Global)
}

// BasicQosOK answers a BasicQos.
type BasicQosOK struct{ noArguments }

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue                             string
	ConsumerTag                       string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         Table
}

func (m *BasicConsume) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeName(c, &m.ConsumerTag)
	codeBits(c, &m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	codeTable(c, &m.Arguments)
}

// BasicConsumeOK answers a BasicConsume.
type BasicConsumeOK struct{ ConsumerTag string }

func (m *BasicConsumeOK) walk(c *codec.Coder) { codeShortString(c, &m.ConsumerTag) }

// BasicCancel ends a consumer, from either side.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

func (m *BasicCancel) walk(c *codec.Coder) {
	codeName(c, &m.ConsumerTag)
	codeBits(c, &m.NoWait)
}

// BasicCancelOK answers a BasicCancel.
type BasicCancelOK struct{ ConsumerTag string }

func (m *BasicCancelOK) walk(c *codec.Coder) { codeShortString(c, &m.ConsumerTag) }

// BasicPublish precedes a message. Decoded, it borrows its payload.
type BasicPublish struct {
	Exchange             []byte
	RoutingKey           []byte
	Mandatory, Immediate bool
}

func (m *BasicPublish) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeBorrowed(c, &m.Exchange)
	codeBorrowed(c, &m.RoutingKey)
	codeBits(c, &m.Mandatory, &m.Immediate)
}

// BasicReturn precedes a mandatory message that reached no queue.
type BasicReturn struct {
	Code       ReplyCode
	Text       string
	Exchange   string
	RoutingKey string
}

func (m *BasicReturn) walk(c *codec.Coder) {
	codeShort(c, &m.Code)
	codeShortString(c, &m.Text)
	codeShortString(c, &m.Exchange)
	codeShortString(c, &m.RoutingKey)
}

// BasicDeliver precedes a message for a consumer.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

func (m *BasicDeliver) walk(c *codec.Coder) {
	codeShortString(c, &m.ConsumerTag)
	codeLongLong(c, &m.DeliveryTag)
	codeBits(c, &m.Redelivered)
	codeShortString(c, &m.Exchange)
	codeShortString(c, &m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

func (m *BasicGet) walk(c *codec.Coder) {
	codeReservedShort(c)
	codeName(c, &m.Queue)
	codeBits(c, &m.NoAck)
}

// BasicGetOK precedes the message that answers a BasicGet.
type BasicGetOK struct {
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
	Messages    uint32
}

func (m *BasicGetOK) walk(c *codec.Coder) {
	codeLongLong(c, &m.DeliveryTag)
	codeBits(c, &m.Redelivered)
	codeShortString(c, &m.Exchange)
	codeShortString(c, &m.RoutingKey)
	codeLong(c, &m.Messages)
}

// BasicGetEmpty answers a BasicGet on an empty queue.
type BasicGetEmpty struct{}

func (*BasicGetEmpty) walk(c *codec.Coder) { codeReservedShortString(c) }

// BasicAck settles deliveries, or confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

func (m *BasicAck) walk(c *codec.Coder) {
	codeLongLong(c, &m.DeliveryTag)
	codeBits(c, &m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

func (m *BasicReject) walk(c *codec.Coder) {
	codeLongLong(c, &m.DeliveryTag)
	codeBits(c, &m.Requeue)
}

// BasicRecoverAsync is a BasicRecover that gets no answer.
type BasicRecoverAsync struct{ Requeue bool }

func (m *BasicRecoverAsync) walk(c *codec.Coder) { codeBits(c, &m.Requeue) }

// BasicRecover gives back all of a channel's unsettled deliveries.
type BasicRecover struct{ Requeue bool }

func (m *BasicRecover) walk(c *codec.Coder) { codeBits(c, &m.Requeue) }

// BasicRecoverOK answers a BasicRecover.
type BasicRecoverOK struct{ noArguments }

// BasicNack refuses deliveries, or publishes.
type BasicNack struct {
	DeliveryTag       uint64
	Multiple, Requeue bool
}

func (m *BasicNack) walk(c *codec.Coder) {
	codeLongLong(c, &m.DeliveryTag)
	codeBits(c, &m.Multiple, &m.Requeue)
}
