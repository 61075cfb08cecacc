package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
)

// addedHeaderRoom is more than the headers that a delivery adds to a message can take.
const addedHeaderRoom = 128

// parkIfOversize parks a delivery whose content header does not fit a frame, and reports
// whether it did. A header cannot be split, and a client that meets such a frame drops its
// connection, so the message would come first again for ever. It needs the lock.
func (cons *consumer) parkIfOversize(e *queue.Event) bool {
	c := cons.channel.conn
	room := amqp.PropertiesRoom(c.client.frameMax)
	if len(e.Message.Properties)+addedHeaderRoom <= room || len(cons.properties(e)) <= room {
		return false
	}
	// A reader of a stream by offset has nowhere to park, and must not miss a message.
	remote, canPark := cons.feed.(*shard.Consumer)
	if !canPark || c.server.core.State().FeatureLevel() < feature.Safekeeping {
		return false
	}
	remote.Settle(e.Delivery, e.Delivery, queue.Park)
	remote.Credit(e.Cost)
	cons.link.Flush()
	return true
}
