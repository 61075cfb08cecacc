package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// queueName names a queue, here or there.
type queueName struct{ Name, VHost string }

func (q queueName) String() string { return fmt.Sprintf("%q in vhost %q", q.Name, q.VHost) }

func (q queueName) path() string { return apiclient.Path("queues", q.VHost, q.Name) }

// listedQueue is a queue as the source's API lists it. RabbitMQ's counts of a quorum queue
// or a stream are up to countsAge old.
type listedQueue struct {
	queueName
	Type               string
	Durable, Exclusive bool
	AutoDelete         bool  `json:"auto_delete"`
	Total              int64 `json:"messages"`
	Ready              int64 `json:"messages_ready"`
	Unacked            int64 `json:"messages_unacknowledged"`
	DeadLetters        int64 `json:"messages_dlx"`
}

// sourceQueue is a queue of the source, and what has become of it.
type sourceQueue struct {
	listedQueue
	// rescue is its rescue queue, for as long as that exists.
	rescue *sourceQueue
	// Of a rescue queue: the digest in its arguments, and whether its policy has been removed.
	policies string
	detached bool

	carried int64
	full    bool // Warren's queue has no room for the rest.
	growing bool // It is a stream that has been written to since its copy began.
	// hasGrown looks at a copied stream again, given its latest count.
	hasGrown func(count int64) (bool, error)
	problem  error
}

func (q *sourceQueue) isStream() bool { return q.Type == "stream" }
func (q *sourceQueue) isQuorum() bool { return q.Type == "quorum" }

// list returns the source's queues by virtual host and name. A rescue queue is not among
// them unless its queue is gone.
func (m *migration) list(ctx context.Context) ([]*sourceQueue, error) {
	var listed []listedQueue
	if err := m.fetch(ctx, "queues?disable_stats=true&enable_queue_totals=true", &listed); err != nil {
		return nil, err
	}
	byName := map[queueName]*sourceQueue{}
	for _, q := range listed {
		if q.Name != lockName {
			byName[q.queueName] = &sourceQueue{listedQueue: q}
		}
	}
	for name, q := range byName {
		q.rescue = byName[rescueOf(name)]
		delete(byName, rescueOf(name))
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *sourceQueue) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	}), nil
}

func (m *migration) carryMessages(ctx context.Context) error {
	all, err := m.list(ctx)
	if err != nil {
		return err
	}
	queues := slices.DeleteFunc(slices.Clone(all), func(q *sourceQueue) bool {
		if q.Exclusive {
			m.say("Left out: %s is exclusive, and ends with its connection.", q)
		}
		return q.Exclusive || isRescue(q.Name)
	})
	if err := m.checkDistinct(ctx, queues); err != nil {
		return err
	}
	var id struct{ Value string }
	if err := m.fetch(ctx, "global-parameters/internal_cluster_id", &id); err != nil && !apiclient.IsNotFound(err) {
		return err
	}
	m.clusterID = id.Value
	m.findStreamPort()
	m.visit(ctx, queues, count)
	for _, q := range queues {
		m.total += q.Ready
	}
	if m.dryRun {
		m.visit(ctx, queues, func(_ *source, q *sourceQueue) error { return m.foretell(ctx, q) })
		return cmp.Or(ctx.Err(), m.reportFailures(queues))
	}
	if err := m.removeStrayPolicies(ctx); err != nil {
		return err
	}
	ctx, stopRenewing := context.WithCancel(ctx)
	defer m.renewing.Wait()
	defer stopRenewing()
	m.visit(ctx, queues, func(s *source, q *sourceQueue) error { return m.carry(ctx, s, q) })
	m.say("In all, %d messages were stored in Warren.", m.carried)
	err = errors.Join(m.reportFailures(queues), m.reportRemainder(ctx, all))
	for _, q := range queues {
		if q.rescue != nil && !q.rescue.detached {
			m.sayRescueStays(q.rescue.queueName)
		}
	}
	if ctx.Err() != nil {
		return errors.New("interrupted: run the same command again to go on")
	}
	return err
}

// checkDistinct refuses a source that is Warren itself, as it is once Warren has taken
// over RabbitMQ's ports. Each queue would be moved onto its own end.
func (m *migration) checkDistinct(ctx context.Context, queues []*sourceQueue) error {
	if len(queues) == 0 {
		return nil
	}
	if s, err := dial(ctx, m.amqp, queues[0].VHost); err == nil { // A failure is reported with its queue.
		defer s.close()
		var connections json.RawMessage
		if err := m.target.Do(ctx, http.MethodGet, "connections?columns=client_properties.connection_name", nil, &connections); err != nil {
			return fmt.Errorf("asking Warren: %w", err)
		} else if bytes.Contains(connections, []byte(s.name)) {
			return errors.New("--from-amqp leads to the Warren that is to get the messages")
		}
	}
	return nil
}

// count asks the queue itself how many messages are ready.
func count(s *source, q *sourceQueue) error {
	return s.withChannel(func() error {
		ready, _, err := s.inspect(q.Name)
		if err == nil {
			q.Total, q.Ready = q.Total-q.Ready+ready, ready
		}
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
			if errors.Is(q.problem, errOtherRun) {
				dialErr = q.problem // Or each queue would wait for the lock in turn.
			}
		}
		if interrupted(ctx, q.problem) {
			q.problem = nil
		}
	}
}

// foretell says what a real run would do with a queue.
func (m *migration) foretell(ctx context.Context, q *sourceQueue) error {
	if q.Ready > 0 {
		m.say("Would %s %d messages of %s.", map[bool]string{false: "move", true: "copy up to"}[q.isStream()], q.Ready, q)
	}
	switch {
	case q.isStream() && m.stream == nil:
		m.say("Warning: %s would be read over AMQP, which loses its times and some fields, and fails on batches, stored offsets and a second segment. Enable rabbitmq_stream at the source.", q)
	case q.isStream():
		conn, err := m.dialStream(ctx, m.stream, q.VHost)
		if err != nil {
			return err
		}
		conn.close()
	case q.isQuorum():
		m.foretellGuard(ctx, q)
	case q.AutoDelete:
		m.say("Warning: %s is auto-delete, so it goes with its messages when its last consumer stops. Move them before you stop its consumers.", q)
	}
	if held := q.unreachable(); len(held) > 0 && !q.isStream() {
		m.say("Note: %s has messages that cannot be moved now: %s.", q, strings.Join(held, ", "))
	}
	return nil
}

func (m *migration) carry(ctx context.Context, s *source, q *sourceQueue) (err error) {
	verb := "Moved"
	if q.isStream() {
		verb, err = "Copied", m.copyStream(ctx, s, q)
	} else {
		err = m.moveQueue(ctx, s, q)
	}
	if q.carried > 0 {
		m.say("%s %d messages of %s.", verb, q.carried, q)
	}
	return err
}
