package temporary_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func (o *owner) declareNamed(queue string) error {
	_, err := o.ch.QueueDeclare(queue, false, false, true, false, nil)
	return err
}

func TestQueueThatItsClientNamesCostsOneCommit(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, other := startCluster(t)
		o := connect(t, home)
		o.delete(o.uncommitted("amq.direct"))
		before := o.commits.Load()
		for range 2 {
			brokertest.Must(t, o.declareNamed("replies"))
			o.bind("replies", "amq.direct")
			o.wantReached("replies", c.Nodes...)
			brokertest.WantCode(t, other.TryDeclare("replies"), amqp.ResourceLocked)
			o.delete("replies")
			wantGone(t, "replies", c.Nodes...)
			for _, n := range c.Nodes {
				brokertest.WantCode(t, n.Channel().QueueBind("replies", "key", "amq.direct", false, nil), amqp.NotFound)
			}
		}
		if commits := o.commits.Load() - before; commits != 1 {
			t.Errorf("two queues of one name took %d commits, want the one that claims the name", commits)
		}

		// Once it is deleted, its name is free for any queue on any node.
		other.Declare("replies", brokertest.Classic())
		home.PublishConfirmed("replies", "order")
		other.WantMessages("replies", "order")
	})
}

func TestOneOfTheConnectionsThatRaceForANameGetsIt(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, _ := startCluster(t)
		for round := range 2 {
			// Every node then has a delegation.
			connect(t, home).uncommitted("amq.direct")
			var racers []*owner
			for _, n := range c.Nodes {
				o := connect(t, n)
				for range 16 {
					o.delete(o.declare())
				}
				racers = append(racers, o, connect(t, n))
			}
			queue := fmt.Sprint("lock-", round)
			var winner atomic.Pointer[owner]
			var race sync.WaitGroup
			for _, o := range racers {
				race.Go(func() {
					if err := o.declareNamed(queue); err != nil {
						brokertest.WantCode(t, err, amqp.ResourceLocked)
					} else if winner.Swap(o) != nil {
						t.Error("two connections own one queue")
					}
				})
			}
			if race.Wait(); winner.Load() == nil {
				t.Fatal("nobody got the queue")
			}
			winner.Load().bind(queue, "amq.direct")
			winner.Load().wantReached(queue, c.Nodes...)
		}
	})
}

func TestClaimedNameIsFreeOnceItsNodeIsDown(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, leader, home, other := startCluster(t)
		o := connect(t, home)
		o.uncommitted("amq.direct")
		brokertest.Must(t, o.declareNamed("replies"))
		o.delete("replies")
		home.Kill()

		o = connect(t, other)
		brokertest.Must(t, o.declareNamed("replies"))
		o.bind("replies", "amq.direct")
		o.wantReached("replies", leader, other)
		home.Restart()
		o.wantReached("replies", c.Nodes...)
	})
}
