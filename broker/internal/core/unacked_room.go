package core

import (
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// An unsettled delivery costs its node a record, and each replica of its queue a larger one.
	// A get is also a consumer on all of them.
	unackedNodeBytes    = 48
	unackedReplicaBytes = 176
	getFactor           = 4
	// fewUnacked is how many deliveries a consumer may always hold, and how many gets a session.
	fewUnacked = 32
	// manyUnacked is where a consumer starts to count as one of those who hold most. It is also
	// the most that is taken from the pool at a time.
	manyUnacked = 1024
)

// unackedRoom is the memory that a consumer has taken for its unsettled deliveries.
type unackedRoom struct {
	account budget.Account
	extra   int // The deliveries that it covers, beyond fewUnacked.
}

// unackedCost counts a replica's record once for each node. A replica holds those of every node's
// consumers, and nodes do not tell each other what they have taken.
func (c *Consumer) unackedCost() int64 {
	nodes := 1
	if c.kind != wire.Stream || c.options.Group != "" {
		nodes = max(1, len(c.subscriber.session.core.State().Layout.Nodes()))
	}
	return unackedNodeBytes + unackedReplicaBytes*int64(nodes)
}

// mayGrow says who gets more of the pool: nobody who has more than is left, and of its last
// quarter only those who hold few.
func mayGrow(pool *budget.Pool, count int, bytes int64) bool {
	return bytes < pool.Free() && (count < manyUnacked || pool.Free() > pool.Limit()/4)
}

func (c *Consumer) roomForUnacked() int { return fewUnacked + c.room.extra - c.unsettled }

func (c *Consumer) unackedStep() int { return min(max(c.unsettled/2, fewUnacked), manyUnacked) }

// mayHoldMore reports whether the budget has room for another unsettled delivery.
func (c *Consumer) mayHoldMore() bool { return c.roomForUnacked() > 0 || c.growRoom() }

// mayResume is mayHoldMore for enough deliveries to be worth opening the window.
func (c *Consumer) mayResume() bool { return c.roomForUnacked() >= c.unackedStep()/2 || c.growRoom() }

func (c *Consumer) growRoom() bool {
	pool := c.subscriber.session.core.pool(budget.Unacked)
	if !mayGrow(pool, c.unsettled, c.room.account.Held()) {
		return false
	}
	c.setRoom(c.unsettled + c.unackedStep())
	return true
}

func (c *Consumer) setRoom(deliveries int) {
	c.room.extra = max(0, deliveries-fewUnacked)
	c.room.account.Pool = c.subscriber.session.core.pool(budget.Unacked)
	c.room.account.Set(int64(c.room.extra) * c.unackedCost())
}

// noteSettled follows each run of settles. A busy consumer keeps its room, and so costs the pool nothing.
func (c *Consumer) noteSettled() {
	if c.room.extra > 0 && (c.roomForUnacked() > 2*manyUnacked || c.unsettled == 0 && c.room.account.Pool.Crowded()) {
		c.setRoom(c.unsettled + c.unackedStep())
	}
	if p := &c.subscriber.pauses; p.running && (c.pause.active || c.subscriber.shared.limit > 0) {
		p.changed.Raise()
	}
}

// mayGetMore takes the room for a get that is to be settled.
func (c *Consumer) mayGetMore() bool {
	s := c.subscriber
	pool, cost := s.session.core.pool(budget.Unacked), getFactor*c.unackedCost()
	if s.gets >= fewUnacked && !mayGrow(pool, s.gets, int64(s.gets)*cost) {
		return false
	}
	s.gets++
	c.room.account.Pool = pool
	c.room.account.Set(cost)
	return true
}

// releaseRoom is for a consumer or get that holds nothing more.
func (c *Consumer) releaseRoom() {
	if c.get != nil && c.room.account.Held() > 0 {
		c.subscriber.gets--
	}
	c.room.extra = 0
	c.room.account.Set(0)
}
