package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// Proposals are in flight while nodes crash, lose their disks and are cut off.
func TestNothingCommittedIsLostOrReorderedUnderFaults(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		const seed = 1
		random := rand.New(rand.NewPCG(seed, 0))
		c.group.CheckpointBytes, c.group.RetainBytes = 4<<10, 1<<10
		c.start()
		var committed []string
		for round := range 20 {
			leader, victim := c.leader(), c.nodes[random.IntN(len(c.nodes))]
			type outcome struct {
				item string
				err  error
			}
			outcomes, proposed := make(chan outcome, 40), 0
			for _, item := range numbered(fmt.Sprint("r", round, "-"), cap(outcomes)) {
				if leader.Propose(context.Background(), []byte(item), func(_ any, err error) { outcomes <- outcome{item, err} }) == nil {
					proposed++
				}
			}
			switch random.IntN(5) {
			case 0:
				victim.kill()
			case 1:
				victim.wipe()
			case 2:
				victim.isolate()
			case 3:
				victim.losePower(random.Uint64())
			case 4:
				for _, n := range c.nodes {
					n.losePower(random.Uint64())
				}
				for _, n := range c.without(victim) {
					n.start()
				}
			}
			for range proposed {
				if o := receive(c, outcomes); o.err == nil {
					committed = append(committed, o.item)
				}
			}
			marker := fmt.Sprint("after", round)
			c.eventually("the majority commits", func() bool {
				_, err := c.leader(c.without(victim)...).Commit(c.ctx(), []byte(marker))
				return err == nil
			})
			committed = append(committed, marker)
			if c.network.Heal(); victim.Group == nil {
				victim.start()
			}
			c.settle()
		}
		all := c.leader().machine.all()
		c.want(all...)
		for _, item := range committed {
			at := slices.Index(all, item)
			if at < 0 {
				c.t.Fatalf("seed %d: %s was committed, and is lost or out of order", seed, item)
			}
			all = all[at+1:]
		}
	})
}
