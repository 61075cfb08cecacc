package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue"
)

// updateTimeout is how long a client may take over a ConsumerUpdate, while the
// others of its name wait.
const updateTimeout = time.Minute

// turn is a single active consumer's part in its election. The shard activates it
// again only after it has yielded, so neither channel ever holds more than one.
type turn struct {
	terms   chan context.Context
	term    context.Context // The latest.
	end     context.CancelFunc
	asked   uint32 // The correlation id of the unanswered update, or 0.
	answers chan queue.Start
}

func newTurn() turn {
	return turn{terms: make(chan context.Context, 1), answers: make(chan queue.Start, 1)}
}

func (t *turn) begin(subscription context.Context) {
	t.term, t.end = context.WithCancel(subscription)
	t.terms <- t.term
}

func (t *turn) active() bool { return t.term != nil && t.term.Err() == nil }

// takeTurns delivers while the subscription is the active one. It yields only once
// the client has answered, and so after any offset that the client stores first.
func (s *subscription) takeTurns() error {
	for {
		var term context.Context
		select {
		case term = <-s.turn.terms:
		case <-s.ctx.Done():
			return nil
		}
		if term.Err() == nil {
			if err := s.serveTerm(term); err != nil || s.ctx.Err() != nil {
				return err
			}
		}
		s.consumer.Link().Request(shard.Queue{}, func(b *queue.Batch, _ queue.RequestID) { b.Yield(s.consumer.ID()) }, nil)
	}
}

func (s *subscription) serveTerm(term context.Context) error {
	start, err := s.update(true)
	if err != nil {
		return err
	}
	if offset, err := s.seek(start); err != nil {
		s.lose()
	} else if err := s.deliver(term, offset); err != nil {
		return err
	}
	_, err = s.update(false)
	return err
}

// update tells the client whether it is active, and returns where it wants to start.
func (s *subscription) update(active bool) (start queue.Start, err error) {
	c := s.conn
	c.mu.Lock()
	if s.ctx.Err() == nil {
		c.correlation = max(1, c.correlation+1)
		s.turn.asked = c.correlation
		var flag uint8
		if active {
			flag = 1
		}
		c.sendLocked(streamwire.NewFrame(streamwire.KeyConsumerUpdate).U32(s.turn.asked).U8(s.id).U8(flag))
	}
	c.mu.Unlock()
	overdue := make(chan struct{})
	defer c.server.Settings.Clock.AfterFunc(updateTimeout, func() { close(overdue) }).Stop()
	select {
	case start = <-s.turn.answers:
	case <-s.ctx.Done():
	case <-overdue:
		err = &farewell{streamwire.CodePreconditionFailed, fmt.Sprintf("subscription %d did not answer a consumer update in %v", s.id, updateTimeout)}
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
		if s.turn.asked == r.correlation && s.turn.asked != 0 {
			if s.turn.asked = 0; !named {
				start = s.start
			}
			s.turn.answers <- start
		}
	}
	return nil
}
