package amqp091

import (
	"math"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/amqp"
)

// Starting that many consumers through the wire would take a commit for each.
func TestAChannelHasAQuarterOfAMillionConsumersUnlessTheSettingsSayOtherwise(t *testing.T) {
	server := new(Server)
	k := &consuming{channel: &channel{conn: &conn{server: server}}, byTag: map[string]*consumer{}}
	// A consume that passes the limit is refused next for naming no queue.
	want := func(code amqp.ReplyCode) {
		t.Helper()
		if got := asProtocolError(k.consume(&amqp.BasicConsume{ConsumerTag: "one more"})); got.Code != code {
			t.Fatalf("with %d consumers: %v", len(k.byTag), got)
		}
	}
	for i := range 249_999 {
		k.byTag[strconv.Itoa(i)] = nil
	}
	want(amqp.NotFound)
	k.byTag["last"] = nil
	want(amqp.NotAllowed)
	server.settings.Quotas.ChannelConsumers = math.MaxInt32
	want(amqp.NotFound)
}
