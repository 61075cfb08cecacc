package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// sourceQueue is a queue as the source's API lists it, and what has become of it.
type sourceQueue struct {
	Name, VHost, Type string
	Exclusive         bool
	// Ready is counted afresh, since the API's counts are some seconds old.
	Ready   int64 `json:"-"`
	Unacked int64 `json:"messages_unacknowledged"`

	carried   int64
	displaced uint64
	problem   error
}

func (q *sourceQueue) String() string { return fmt.Sprintf("%q in vhost %q", q.Name, q.VHost) }

func (q *sourceQueue) path() string {
	return "queues/" + url.PathEscape(q.VHost) + "/" + url.PathEscape(q.Name)
}

func (q *sourceQueue) isStream() bool { return q.Type == "stream" }

func (m *migration) carryMessages(ctx context.Context) error {
	var queues []*sourceQueue
	if err := m.fetch(ctx, "queues?disable_stats=true&enable_queue_totals=true", &queues); err != nil {
		return err
	}
	queues = slices.DeleteFunc(queues, func(q *sourceQueue) bool {
		if q != nil && q.Exclusive {
			m.say("Left out: %s is exclusive, and ends with its connection.", q)
		}
		return q == nil || q.Exclusive
	})
	slices.SortFunc(queues, func(a, b *sourceQueue) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	if err := m.checkDistinct(ctx, queues); err != nil {
		return err
	}
	m.visit(ctx, queues, count)
	for _, q := range queues {
		if m.total += q.Ready; m.DryRun && q.Ready > 0 {
			m.say("Would %s %d messages of %s.", map[bool]string{false: "move", true: "copy up to"}[q.isStream()], q.Ready, q)
		}
	}
	if !m.DryRun {
		m.visit(ctx, queues, func(s *source, q *sourceQueue) error { return m.carry(ctx, s, q) })
		m.visit(ctx, queues, count)
		m.say("In all, %d messages were stored in Warren.", m.carried)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted, with nothing lost: run the same command again to go on")
	}
	return m.conclude(queues)
}

// checkDistinct refuses a source that is Warren itself, as it is once Warren has taken
// over RabbitMQ's ports. Each stream would be copied onto its own end.
func (m *migration) checkDistinct(ctx context.Context, queues []*sourceQueue) error {
	i := slices.IndexFunc(queues, (*sourceQueue).isStream)
	if i < 0 {
		return nil
	}
	if s, err := dial(ctx, m.amqp, queues[i].VHost); err == nil { // A failure is reported with its queue.
		defer s.close()
		var connections json.RawMessage
		if err := m.target.Do(ctx, http.MethodGet, "connections?columns=client_properties.connection_name", nil, &connections); err != nil {
			return err
		} else if bytes.Contains(connections, []byte(s.name)) {
			return errors.New("--from-amqp leads to the Warren that is to get the messages")
		}
	}
	return nil
}

func count(s *source, q *sourceQueue) error {
	return s.withChannel(func() (err error) {
		q.Ready, err = s.depth(q.Name)
		return err
	})
}

// visit calls work for each queue that has had no problem, with a connection to its
// virtual host. One queue's failure does not stop the others.
func (m *migration) visit(ctx context.Context, queues []*sourceQueue, work func(*source, *sourceQueue) error) {
	var s *source
	var dialErr error
	hangUp := func() {
		if s != nil {
			s.close()
		}
		s, dialErr = nil, nil
	}
	defer hangUp()
	for i, q := range queues {
		if i > 0 && q.VHost != queues[i-1].VHost {
			hangUp()
		}
		if q.problem != nil || ctx.Err() != nil {
			continue
		}
		if s == nil && dialErr == nil {
			s, dialErr = dial(ctx, m.amqp, q.VHost)
		}
		if q.problem = dialErr; dialErr == nil {
			if q.problem = work(s, q); q.problem != nil {
				hangUp()
			}
		}
	}
}

func (m *migration) carry(ctx context.Context, s *source, q *sourceQueue) (err error) {
	c, verb := &carrier{migration: m, source: s, queue: q}, "Moved"
	if q.isStream() {
		c.origin, verb = fmt.Sprintf("warren-migrate-%.8x", sha256.Sum256([]byte(m.sourceName))), "Copied"
		err = c.copyStream(ctx)
	} else {
		err = s.withChannel(func() error { return c.moveQueue(ctx) })
	}
	if q.carried > 0 {
		m.say("%s %d messages of %s.", verb, q.carried, q)
	}
	if refused, ok := errors.AsType[*apiclient.Refusal](err); ok && refused.Status == http.StatusNotFound {
		return errors.New("there is no such queue in Warren; declare it, and run again")
	}
	return err
}

func (m *migration) conclude(queues []*sourceQueue) error {
	failures := 0
	for _, q := range queues {
		switch {
		case q.problem != nil:
			failures++
			m.say("Failed: %s: %s", q, printable(q.problem.Error()))
		case q.displaced > 0:
			m.say("Note: %d messages of %s have other offsets than at the source, because Warren's stream has messages of its own.", q.displaced, q)
		case q.isStream():
		case q.Unacked > 0 || q.Ready > 0 && !m.DryRun:
			m.say("Note: the source still has messages in %s, %d ready and about %d with consumers. Stop its clients, and run again.", q, q.Ready, q.Unacked)
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d queues failed; what was not moved is still at the source", failures)
	}
	return nil
}
