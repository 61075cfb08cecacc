package streams_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestEveryReaderSeesOneHistoryThroughAFailover(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare(name, brokertest.Stream())
		leader := c.Leader(name)
		others := c.Others(leader)
		readers := []*reader{read(t, others[0], 50, from("first")), read(t, others[1], 50, nil), read(t, others[1], 50, group("g", false))}
		bodies := brokertest.Numbered("m", 600)
		others[0].PublishConfirmed(name, bodies[:300]...)
		for _, r := range readers {
			r.wantBodies(0, bodies[:100]...)
		}
		leader.LosePower()
		others[0].PublishConfirmed(name, bodies[300:]...)
		for _, r := range readers {
			r.wantBodies(100, bodies[100:]...)
		}
		leader.Wipe()
		c.Restart(leader)
		read(t, leader, 50, from("first")).wantBodies(0, bodies...)
	})
}

func TestNodeWithoutAReplicaReadsFromAMember(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare(name, brokertest.Stream(), brokertest.Argument("x-initial-cluster-size", 1))
		home := c.Leader(name)
		outsider := c.Others(home)[0]
		bodies := brokertest.Numbered(strings.Repeat("x", 3000), 500)
		home.PublishConfirmed(name, bodies[:499]...)
		r := read(t, outsider, 100, from(7))
		r.wantBodies(7, bodies[7:499]...)
		home.PublishConfirmed(name, bodies[499])
		r.wantBodies(499, bodies[499])

		home.Restart()
		outsider.PublishConfirmed(name, "after")
		read(t, outsider, 1, from("last")).wantBodies(500, "after")
	})
}

func TestReaderWithoutAReplicaFollowsANewLeader(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 4)
		c.Nodes[0].Declare(name, brokertest.Stream())
		leader := c.Leader(name)
		var readers []*reader // One of these nodes is not among the three members.
		for _, n := range c.Others(leader) {
			readers = append(readers, read(t, n, 50, nil))
		}
		bodies, publisher := brokertest.Numbered("m", 40), c.Others(leader)[0]
		publisher.PublishConfirmed(name, bodies[:20]...)
		for _, r := range readers {
			r.wantBodies(0, bodies[:20]...)
		}
		c.Isolate(leader)
		publisher.PublishConfirmed(name, bodies[20:]...)
		for _, r := range readers {
			r.wantBodies(20, bodies[20:]...)
		}
	})
}
