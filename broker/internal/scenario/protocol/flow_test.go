package protocol_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/brokertest"
)

// floodLimit is far above the broker's bounds and the kernel's socket buffers together.
const floodLimit = 128 << 20

// flood writes the frames over and over until the broker stops reading. It returns
// how many it has begun, and a function that finishes the last.
func (c *raw) flood(wire []byte) (count int, finish func()) {
	c.t.Helper()
	for count = 1; count*len(wire) < floodLimit; count++ {
		brokertest.Must(c.t, c.socket.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		n, err := c.socket.Write(wire)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			brokertest.Must(c.t, c.socket.SetWriteDeadline(time.Now().Add(brokertest.Patience)))
			return count, func() { c.write(wire[n:]) }
		}
		brokertest.Must(c.t, err)
	}
	c.t.Fatalf("the broker read %d bytes without pushing back", floodLimit)
	return 0, nil
}

func TestConsumerThatStopsReadingHoldsLittleAndStallsNobody(t *testing.T) {
	b := start(t)
	b.Declare("q", brokertest.Classic())
	bodies := brokertest.Numbered(strings.Repeat("m", 64<<10), 640)
	stalled, publisher := connect(t, b), connect(t, b)
	brokertest.Must(t, stalled.socket.SetReadBuffer(64<<10))
	call[*amqp.BasicConsumeOK](stalled, &amqp.BasicConsume{Queue: "q", NoAck: true})
	for _, body := range bodies {
		publisher.publish(message{key: "q", body: body})
	}
	if taken := len(bodies) - publisher.depth("q"); taken > len(bodies)/3 {
		t.Errorf("a consumer that reads nothing was sent %d messages of 64 KiB", taken)
	}
	b.Declare("other", brokertest.Classic())
	b.PublishConfirmed("other", "m")
	b.WantMessages("other", "m")

	stalled.wantDeliveries(bodies...)
	call[*amqp.ChannelCloseOK](stalled, &amqp.ChannelClose{})
	b.WantEmpty("q")
}

func TestPublisherIsHeldWhileTheDiskStalls(t *testing.T) {
	b := start(t)
	b.Declare("q", brokertest.Classic())
	c, other := connect(t, b), connect(t, b)
	resume := b.Disk.Stall()
	count, finish := c.flood(message{key: "q", body: strings.Repeat("m", 64<<10)}.frames(1, c.frameMax))
	other.qos(1, false)
	resume()
	finish()
	c.wantDepth("q", count)
}

func TestClientThatReadsNoRepliesIsNotReadEither(t *testing.T) {
	b := start(t)
	c := connect(t, b)
	c.flood(message{key: "none", mandatory: true, body: strings.Repeat("m", 64<<10)}.frames(1, c.frameMax))
	b.Declare("q")
	b.PublishConfirmed("q", "m")
	brokertest.Must(t, c.socket.Close())
}

func TestChannelThatWaitsDoesNotHoldUpTheOthers(t *testing.T) {
	b := start(t)
	b.Declare("q")
	c := connect(t, b)
	resume := b.Disk.Stall()
	c.send(&amqp.BasicGet{Queue: "q"}, &amqp.BasicRecover{Requeue: true})
	c.sendOn(2, &amqp.ChannelOpen{}, &amqp.BasicQos{})
	next[*amqp.ChannelOpenOK](c)
	next[*amqp.BasicQosOK](c)
	resume()
	next[*amqp.BasicGetEmpty](c)
	next[*amqp.BasicRecoverOK](c)
}
