package amqp091

import (
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/spool"
)

// write is frames that go to the socket together.
type write struct {
	frames   *[]byte // Nil once they are in file.
	borrowed int64
	replies  budget.Account
	// progress says what each of consumers has in it.
	consumers []*consumer
	progress  []core.Progress

	// saved is nil unless the frames go by way of the spool. It is closed once they are there, or
	// have had to stay in memory. Until then, the write belongs to the goroutine that saves it.
	saved                   chan struct{}
	file                    *spool.File
	replyBytes, directBytes int
}

// cut moves all that waits into w.
func (o *output) cut(w *write) {
	w.frames, w.borrowed, w.replies = o.waiting, o.borrowed, o.replies
	w.replyBytes, w.directBytes = o.waitingReplies(), o.direct
	for _, s := range o.carried {
		w.consumers, w.progress = append(w.consumers, s), append(w.progress, s.waiting)
		s.waiting.Cost = 0
	}
	clear(o.carried)
	o.carried, o.replies = o.carried[:0], budget.Account{Pool: o.replies.Pool}
	o.waiting, o.delivered, o.direct, o.got = nil, 0, 0, 0
}

// spoolIfCrowded moves what waits to the disk if its pool is crowded. Nobody can tell whether the
// client will read it, and if it does not, other clients must not be left without memory.
func (o *output) spoolIfCrowded() {
	if o.waiting == nil || len(*o.waiting) <= core.SmallOutflow {
		return
	}
	server, replies := o.conn.server, len(*o.waiting)-o.delivered-o.got
	o.replies.Set(counted(replies))
	crowded := len(o.carried) > 0 && server.deliveries.Crowded() || o.replies.Held() > 0 && server.replies.Crowded()
	if crowded && !o.broken {
		w := &write{saved: make(chan struct{})}
		o.cut(w)
		o.queued.push(w)
		go w.save(o.conn)
	}
}

func (w *write) save(c *conn) {
	defer close(w.saved)
	defer c.surviveBug()
	var err error
	if w.file, err = c.server.core.Spool().Save(*w.frames); err != nil {
		return // They stay in memory, and stay counted.
	}
	w.releaseFrames(c.server)
	var cost int64
	for i := range w.progress {
		cost, w.progress[i].Spooled = cost+w.progress[i].Cost, true
	}
	if cost > 0 {
		c.session.Spooled(cost)
	}
}

// send writes all but the first done bytes.
func (w *write) send(c *conn, done int) (int, error) {
	if w.saved != nil {
		<-w.saved
	}
	if w.file == nil {
		return c.direct.Write((*w.frames)[done:])
	}
	n, err := w.file.WriteTo(c.Conn)
	return int(n), err
}

func (w *write) releaseFrames(s *Server) {
	if w.frames != nil {
		s.buffers.giveBack(w.frames, w.borrowed)
		w.frames = nil
		w.replies.Set(0)
	}
}

// release leaves the write empty.
func (w *write) release(s *Server) {
	if w.saved != nil {
		<-w.saved
	}
	if w.releaseFrames(s); w.file != nil {
		w.file.Remove()
	}
	clear(w.consumers)
	clear(w.progress)
	w.consumers, w.progress = w.consumers[:0], w.progress[:0]
}

// spooledWrites is the writes that wait in the spool, oldest first.
type spooledWrites struct {
	writes          []*write
	replies, direct int // Their bytes of each.
}

func (q *spooledWrites) push(w *write) {
	q.writes, q.replies, q.direct = append(q.writes, w), q.replies+w.replyBytes, q.direct+w.directBytes
}

func (q *spooledWrites) pop() *write {
	if len(q.writes) == 0 {
		return nil
	}
	w := q.writes[0]
	q.writes[0] = nil
	q.writes, q.replies, q.direct = q.writes[1:], q.replies-w.replyBytes, q.direct-w.directBytes
	return w
}
