package stream

import "github.com/warrenmq/warren/internal/streamwire"

// gatherFrame reads the rest of a frame that is larger than the connection's buffer. The frame has
// need bytes with its length, and the buffer is full of its start. The result is valid until
// endGathered.
func (c *conn) gatherFrame(need int) ([]byte, error) {
	in, a := &c.in, &c.in.gathered
	if err := c.flushChunk(); err != nil {
		return nil, err
	}
	nothing := func() {} // The chunk has just been flushed.
	if err := a.Begin(c.ctx, c.session, need-4, nothing); err != nil {
		return nil, err
	}
	piece := in.buffer[4:]
	in.start, in.end = 0, 0
	for {
		if err := a.Append(piece); err != nil {
			return nil, err
		} else if a.Missing() == 0 {
			break
		}
		n, err := c.readInto(in.buffer[:min(len(in.buffer), a.Missing())])
		if piece = in.buffer[:n]; err != nil {
			return nil, err
		}
	}
	// An alarm is waited out first, so that a spooled frame stays on disk meanwhile.
	if err := c.session.AwaitPublishing(c.ctx, nothing); err != nil {
		return nil, &closeError{streamwire.CodeStreamUnavailable, err.Error()}
	}
	return a.Bytes(c.ctx, nothing)
}

// endGathered lets go of a gathered frame. Its messages leave first, since nothing counts their copy.
func (c *conn) endGathered() error {
	if !c.in.gathered.Active() {
		return nil
	}
	defer c.in.gathered.End()
	c.in.request = request{}
	return c.flushChunk()
}
