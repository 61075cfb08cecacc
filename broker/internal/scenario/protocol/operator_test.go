package protocol_test

import (
	"math"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func (c *raw) name() string {
	return c.socket.LocalAddr().String() + " -> " + c.socket.RemoteAddr().String()
}

func TestAlarmBlocksPublishersAndNobodyElse(t *testing.T) {
	b := start(t)
	b.Declare("q")
	b.PublishConfirmed("q", "before")
	limitMemory := func(bytes int64) {
		operator := b.Admin()
		brokertest.Must(t, operator.SetResourceLimits(t.Context(), operator.NodeName(), admin.ResourceLimits{Memory: &settings.Threshold{Bytes: bytes}}))
	}
	told, untold, consumer := connect(t, b), connect(t, b, withoutCapabilities), connect(t, b)
	wantState := func(c *raw, state string) {
		brokertest.Eventually(t, "the connection is "+state, func() bool {
			return b.Admin().Connections(t.Context(), admin.ClientQuery{Scope: admin.Everywhere(), Name: c.name()})[0].State == state
		})
	}
	limitMemory(1)
	wantState(consumer, "blocking")
	for _, c := range []*raw{told, untold} {
		c.send(&amqp.ConfirmSelect{NoWait: true})
		c.publish(message{key: "q", body: "during"})
		wantState(c, "blocked")
	}
	equal(t, "the reason", next[*amqp.ConnectionBlocked](told).Reason, "low on memory")
	consumer.consume("q", "c")
	consumer.wantDeliveries("before")
	consumer.wantDepth("q", 0)

	limitMemory(math.MaxInt64)
	next[*amqp.ConnectionUnblocked](told)
	next[*amqp.BasicAck](told)
	next[*amqp.BasicAck](untold)
	consumer.wantDeliveries("during", "during")
}

func TestOperatorSeesAConnectionAndClosesIt(t *testing.T) {
	b := start(t)
	b.Declare("q")
	c := connect(t, b)
	call[*amqp.QueueDeclareOK](c, &amqp.QueueDeclare{Queue: "mine", Exclusive: true})
	c.qos(7, false)
	c.consume("q", "c")
	c.publish(message{key: "q", body: "m"})
	c.wantDeliveries("m")

	query := admin.ClientQuery{Scope: admin.Everywhere(), Name: c.name(), Channels: true}
	channel := b.Admin().Connections(t.Context(), query)[0].Channels[0]
	if channel.Name != c.name()+" (1)" || channel.Unacked != 1 || channel.Prefetch != 7 || len(channel.Consumers) != 1 {
		t.Errorf("the channel is listed as %+v", channel)
	}
	equal(t, "the number closed", b.Admin().CloseConnections(t.Context(), query, "maintenance"), 1)
	equal(t, "the number still listed", len(b.Admin().Connections(t.Context(), query)), 0)
	other := connect(t, b)
	call[*amqp.QueueDeclareOK](other, &amqp.QueueDeclare{Queue: "mine", Exclusive: true})
	other.wantDepth("q", 1)
	c.wantClose(amqp.ConnectionForced, 0, "maintenance")
}
