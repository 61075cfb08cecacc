package scenario

import (
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// A leader that waits for its disk does not notice that it has been replaced, and a
// wiped replica has forgotten it. The two must not make a majority.
func TestWipedReplicaCommitsNothingForAReplacedLeader(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.host.StallTimeout = time.Minute
		stale, others := c.start()
		stale.commit("a")
		c.settle()

		syncing, proceed := make(chan struct{}), make(chan struct{})
		began, resume := sync.OnceFunc(func() { close(syncing) }), sync.OnceFunc(func() { close(proceed) })
		defer resume()
		stale.isolate()
		stale.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpSync {
				began()
				<-proceed
			}
			return nil
		})
		outcome := stale.propose("stale")
		receive(c, syncing)

		successor := c.leader(others...)
		successor.commit("precious")
		successor.kill()
		wiped := c.without(stale, successor)[0]
		wiped.wipe()
		c.network.Heal()
		wiped.start()
		c.eventually("the wiped replica hears the old leader", func() bool { return wiped.State().Leader == stale.name })
		resume()
		c.throughout("the two commit nothing", func() bool { return wiped.Status().Abstaining })

		successor.start()
		if receive(c, outcome) == nil {
			t.Fatal("the replaced leader committed an entry")
		}
		c.want("a", "precious")
	})
}
