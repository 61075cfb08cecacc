package queue

// share is the consumers of one dispatcher that are in one pool, or in none. When the pool fills
// they leave the dispatcher's order as one, and they come back as one, however many they are.
type share struct {
	dispatcher *dispatcher
	pool       *pool
	members    int
	open       heap[*consumer] // Every one with room of its own, and some that no longer have it.
	blockedAt  uint64          // Its place among those that wait for the pool, or 0.

	openPosition, blockedPosition int
}

func (s *share) before(other *share) bool { return s.open[0].before(other.open[0]) }
func (s *share) place(position int)       { s.openPosition = position }

type inBlockOrder struct{ *share }

func (s inBlockOrder) before(other inBlockOrder) bool { return s.blockedAt < other.blockedAt }
func (s inBlockOrder) place(position int)             { s.blockedPosition = position }

// rank puts the share where it belongs in its dispatcher's order, after any change.
func (s *share) rank() {
	switch all, open := &s.dispatcher.open, len(s.open) > 0 && s.blockedAt == 0; {
	case open && s.openPosition == 0:
		all.push(s)
	case open && len(*all) > 1:
		all.fix(s.openPosition)
	case !open && s.openPosition != 0:
		all.remove(s.openPosition)
	}
}

func (s *share) block() {
	if s.blockedAt != 0 {
		return
	}
	if s.pool.machine.safekeeping() {
		s.pool.beforeChange()
		s.pool.turn++
	}
	s.blockAt(s.pool.turn + 1)
}

func (s *share) blockAt(turn uint64) {
	s.beforeChange()
	s.blockedAt = turn
	s.pool.blocked.push(inBlockOrder{s})
	s.rank()
}

func (s *share) unblock() {
	if s.blockedAt != 0 {
		s.beforeChange()
		s.blockedAt = 0
		s.pool.blocked.remove(s.blockedPosition)
		s.rank()
	}
}

// mayReceive reports whether the pool lets the share have a message now. If not, the share leaves
// its dispatcher's order until the pool has room, or the queue's recall has ended.
func (s *share) mayReceive() bool {
	switch {
	case s.pool == nil:
		return true
	case s.pool.prefetch > 0 && s.dispatcher.queue.recalling():
		if s.openPosition != 0 {
			s.dispatcher.open.remove(s.openPosition)
		}
		return false
	case s.pool.full():
		s.block()
	}
	return s.blockedAt == 0
}

// enterOrder lists a consumer that may have gained room.
func (c *consumer) enterOrder() {
	if !c.cancelled && c.openPosition == 0 && c.hasRoom() {
		c.share.open.push(c)
		c.share.rank()
	}
}

func (c *consumer) leaveOrder() {
	if c.openPosition != 0 {
		c.share.open.remove(c.openPosition)
		c.share.rank()
	}
}

// endTurn sends a consumer to the back of those of its priority.
func (c *consumer) endTurn() {
	s := c.share
	if c.turn = c.epoch.machine.nextCount(); !c.hasRoom() {
		c.leaveOrder()
	} else if c.openPosition != 0 && (len(s.open) > 1 || len(s.dispatcher.open) > 1) {
		s.open.fix(c.openPosition)
		s.rank()
	}
}
