package failover_test

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// Two clocks cannot outvote each other, but the node that has kept running knows which is right.
func TestNodeThatStartsWithAWrongClockBesideOneOtherExpiresNothingEarly(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		wrong, witness, away := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		wrong.Declare("orders", brokertest.Classic(), brokertest.TTL(time.Hour))
		away.Stop()
		wrong.Stop()
		c.Clock.Advance(3 * time.Hour)
		ownClock(wrong).SetSkew(-day)
		wrong.Restart()
		wrong.PublishConfirmed("orders", "order-17")

		away.Restart()
		wantSkew(t, witness, wrong, -day)
		wantSkew(t, wrong, away, 0)
		wrong.PublishConfirmed("orders", "order-18")
		wrong.WantMessages("orders", "order-17", "order-18")
	})
}
