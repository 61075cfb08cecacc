package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/wire"
)

// updateTimeout is how long a client may take over a ConsumerUpdate, while the
// others of its name wait.
const updateTimeout = time.Minute

// election is a single active consumer's part in choosing which reader of its name is
// active. The shard activates it again only after it has yielded, so neither channel
// ever holds more than one value.
type election struct {
	// An activation is a context that ends when the subscription must stop delivering.
	activations chan context.Context
	latest      context.Context
	deactivate  context.CancelFunc
	asked       uint32 // The correlation id of the unanswered update, or 0.
	answers     chan wire.Start
}

func newElection() election {
	return election{activations: make(chan context.Context, 1), answers: make(chan wire.Start, 1)}
}

func (e *election) active() bool { return e.latest != nil && e.latest.Err() == nil }

func (s *subscription) setActive(active bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if e := &s.election; active {
		e.latest, e.deactivate = context.WithCancel(s.ctx)
		e.activations <- e.latest
	} else {
		e.deactivate()
	}
}

// followElection delivers whenever the subscription is the active one. It yields only
// once the client has answered, and so after any offset that the client stores first.
func (s *subscription) followElection() error {
	for {
		var active context.Context
		select {
		case active = <-s.election.activations:
		case <-s.ctx.Done():
			return nil
		}
		if active.Err() == nil {
			if err := s.serveActivation(active); err != nil || s.ctx.Err() != nil {
				return err
			}
		}
		s.attachment.Yield()
	}
}

func (s *subscription) serveActivation(active context.Context) error {
	start, err := s.update(true)
	if err != nil {
		return err
	}
	if offset, err := s.seek(start); err != nil {
		s.lose()
	} else if err := s.deliver(active, offset); err != nil {
		return err
	}
	_, err = s.update(false)
	return err
}

// update tells the client whether it is active, and returns where it wants to start.
func (s *subscription) update(active bool) (start wire.Start, err error) {
	c := s.conn
	c.mu.Lock()
	if s.ctx.Err() == nil {
		c.correlation = max(1, c.correlation+1)
		s.election.asked = c.correlation
		var flag uint8
		if active {
			flag = 1
		}
		c.sendLocked(streamwire.NewFrame(streamwire.KeyConsumerUpdate).U32(s.election.asked).U8(s.id).U8(flag))
	}
	c.mu.Unlock()
	overdue := make(chan struct{})
	defer c.server.Settings.Clock.AfterFunc(updateTimeout, func() { close(overdue) }).Stop()
	select {
	case start = <-s.election.answers:
	case <-s.ctx.Done():
	case <-overdue:
		err = &closeError{streamwire.CodePreconditionFailed, fmt.Sprintf("subscription %d did not answer a consumer update in %v", s.id, updateTimeout)}
	}
	return start, err
}

func (c *conn) consumerUpdated(r *request) error {
	r.U16() // Whatever the client's code, somebody has to be active.
	start, named := r.start()
	if r.Short {
		return r.err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.subscriptions {
		if s.election.asked == r.correlation && s.election.asked != 0 {
			if s.election.asked = 0; !named {
				start = s.start
			}
			s.election.answers <- start
		}
	}
	return nil
}
