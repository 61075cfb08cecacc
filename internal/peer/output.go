package peer

const (
	// Parts smaller than shareFrom are cheaper to copy than to write by themselves.
	shareFrom = 8 << 10
	// A write buffer that has grown past keepBuffer is not used again.
	keepBuffer = 2 << 20
)

// outbox is the frames that wait to be written.
type outbox struct {
	copied []byte
	shared []sharedPart
	size   int
}

// sharedPart is a sender's own memory, to be written before copied[at:].
type sharedPart struct {
	at   int
	data []byte
}

func (o *outbox) add(f frame, size int, share bool, parts [][]byte) {
	o.copied = appendHeader(o.copied, f, size)
	for _, part := range parts {
		if share && len(part) >= shareFrom {
			o.shared = append(o.shared, sharedPart{len(o.copied), part})
		} else {
			o.copied = append(o.copied, part...)
		}
	}
	o.size += headerBytes + size
}

func (o *outbox) reset() {
	clear(o.shared)
	if *o = (outbox{copied: o.copied[:0], shared: o.shared[:0]}); cap(o.copied) > keepBuffer {
		o.copied = nil
	}
}

// writeTurn says who may write to a connection.
type writeTurn uint8

const (
	nobodyWrites writeTurn = iota
	senderWrites
	// writerWrites lasts until the socket has taken all that was encrypted.
	writerWrites
)

// writeSoon has the outbox written. It is called with the lock held, which it may let go meanwhile.
//
// Somebody waits for an urgent frame, and its sender may be about to wait for the disk. So the
// sender writes it itself, if that needs no wait, and spares the writer's thread a wake-up.
func (c *conn) writeSoon(urgent bool) {
	switch {
	case c.turn == senderWrites: // That sender looks again when it is done.
		return
	case urgent && c.turn == nobodyWrites && c.out.size <= c.socket.room/4: // TLS adds a little.
		c.turn = senderWrites
		done := c.writeTaken(func() bool { return c.encrypt() == nil && c.socket.tryUncork() })
		if done && c.out.size == 0 {
			c.turn = nobodyWrites
			return
		}
	}
	c.turn = writerWrites
	c.wake.Raise()
}

// writeTaken takes the outbox, and calls write without the lock.
func (c *conn) writeTaken(write func() bool) bool {
	c.taken, c.out = c.out, c.taken
	c.writing = len(c.taken.copied)
	c.mu.Unlock()
	done := write()
	c.mu.Lock()
	c.taken.reset()
	c.writing = 0
	c.count()
	return done
}

func (c *conn) writeLoop() (err error) {
	write := func() bool {
		if err = c.encrypt(); err == nil {
			err = c.socket.uncork()
		}
		return err == nil
	}
	for err == nil {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		c.mu.Lock()
		if c.turn == writerWrites && c.writeTaken(write) && c.out.size == 0 {
			c.turn = nobodyWrites
		}
		c.mu.Unlock()
	}
	return err
}

// encrypt passes the frames that were taken to the socket, and leaves that corked. TLS remembers
// an error, and gives it again.
func (c *conn) encrypt() error {
	c.socket.cork()
	from := 0
	for _, part := range c.taken.shared {
		if _, err := c.tls.Write(c.taken.copied[from:part.at]); err != nil {
			return err
		}
		if _, err := c.tls.Write(part.data); err != nil {
			return err
		}
		from = part.at
	}
	_, err := c.tls.Write(c.taken.copied[from:])
	return err
}
