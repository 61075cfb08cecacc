package format

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

func propertiesOf(msg *message.Message) (p amqp.Properties) {
	_ = p.Index(msg.Properties) // The publisher's node checked them; bad ones read as none.
	return p
}

func headersOf(msg *message.Message) amqp.RawTable {
	p := propertiesOf(msg)
	return p.Headers()
}
