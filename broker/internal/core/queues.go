package core

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// maxAttempts bounds the retries of a request that loses races with deletions.
const maxAttempts = 10

// QueueSpec is a queue.declare. An empty name asks for a generated one.
type QueueSpec struct {
	Name                                    string
	Passive, Durable, Exclusive, AutoDelete bool
	Arguments                               amqp.Table
}

// Declared is the answer to a queue.declare.
type Declared struct {
	Queue               *topology.Queue
	Messages, Consumers uint32
	Created             bool
}

func count(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }

// RandomName returns a name that no other has, such as a queue's that its client left to the broker.
func RandomName() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return base64.RawURLEncoding.EncodeToString(random[:])
}

// DeclareQueue creates a queue, or checks and counts an existing one.
func (s *Session) DeclareQueue(ctx context.Context, spec QueueSpec) (Declared, error) {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return Declared{}, err
	}
	spec.Name = cleanName(spec.Name)
	for range maxAttempts {
		var d Declared
		var err error
		if spec.Passive {
			d.Queue, err = s.findQueue(spec.Name, Configure, Write, Read)
		} else {
			d, err = s.ensureQueue(ctx, spec)
		}
		if err != nil || d.Created {
			return d, err
		}
		if d.Queue == nil {
			continue
		}
		reply, err := s.core.inspect(ctx, d.Queue, true)
		if err != nil {
			return Declared{}, Unavailable(d.Queue, err)
		}
		if reply.Status == wire.OK {
			d.Messages, d.Consumers = count(reply.Ready), count(reply.Consumers)
			return d, nil
		}
		if err := s.reapIfDeleting(ctx, d.Queue, reply); err != nil {
			return Declared{}, err
		}
	}
	return Declared{}, refusal.Errorf(refusal.NotFound, "%s keeps being deleted", topology.DescribeQueue(s.vhost, spec.Name))
}

// ensureQueue leaves the Queue nil if someone has deleted it already.
func (s *Session) ensureQueue(ctx context.Context, spec QueueSpec) (Declared, error) {
	v, err := s.view()
	if err != nil {
		return Declared{}, err
	}
	d := &topology.DeclareQueue{
		VHost: s.vhost, Name: spec.Name, Durable: spec.Durable, AutoDelete: spec.AutoDelete, Arguments: spec.Arguments,
		Origin: s.core.cluster.Self(), DefaultType: s.core.settings.Protocol.DefaultQueueType,
	}
	if spec.Name == "" {
		d.Name, d.ServerNamed = "amq.gen-"+RandomName(), true
	} else if topology.Reserved(spec.Name) {
		return Declared{}, refusal.Errorf(refusal.Forbidden, "queue name '%s' contains reserved prefix 'amq.*'", spec.Name)
	}
	if err := v.checkQueue(d.Name, Configure); err != nil {
		return Declared{}, err
	}
	if v.host.Queue(d.Name) == nil {
		if err := v.checkDiversion(v.checkQueue, d.Name, spec.Arguments, "x-dead-letter-exchange"); err != nil {
			return Declared{}, err
		}
	}
	if spec.Exclusive {
		if d.Owner = s.owner; d.Owner == (topology.Owner{}) {
			return Declared{}, refusal.Errorf(refusal.Invalid, "only a connection can declare an exclusive queue")
		}
		s.owning.Store(true)
	}
	result, err := s.core.declare(ctx, d)
	if err != nil {
		return Declared{}, err
	}
	s.core.settings.Meter.QueuesDeclared.Add(1)
	if v, err = s.view(); err != nil {
		return Declared{}, err
	}
	q := v.host.Queue(d.Name)
	if q == nil || q.Owner != d.Owner {
		return Declared{}, nil
	}
	if result.Created && q.Exclusive() {
		s.core.reconciler.reportExclusive(q.ID)
	}
	if result.Created && needsMachine(q) {
		link := s.core.Link(q)
		link.Configure(Ref(q))
		link.Flush()
	}
	return Declared{Queue: q, Created: result.Created}, nil
}

// checkDiversion is for an argument that sends messages on to another exchange,
// which amounts to reading the one thing and writing the other.
func (v view) checkDiversion(check func(string, ...Access) error, name string, arguments amqp.Table, argument string) error {
	value, _ := arguments.Get(argument)
	target, given := value.Text()
	if !given {
		return nil
	}
	if err := check(name, Read); err != nil {
		return err
	}
	return v.checkExchange(target, Write)
}

// Queue returns a queue that the user may use in the given way.
func (s *Session) Queue(name string, need Access) (*topology.Queue, error) {
	name = cleanName(name)
	q, err := s.findQueue(name, need)
	// This node may not have heard yet of a queue that another has declared.
	if err != nil && s.core.cluster.AwaitCurrent(s.core.life) == nil {
		return s.findQueue(name, need)
	}
	return q, err
}

func (s *Session) findQueue(name string, anyOf ...Access) (*topology.Queue, error) {
	q, err := s.optionalQueue(name, anyOf...)
	if err == nil && q == nil {
		return nil, topology.NoQueue(s.vhost, name)
	}
	return q, err
}

func (s *Session) optionalQueue(name string, anyOf ...Access) (*topology.Queue, error) {
	v, err := s.view()
	if err != nil {
		return nil, err
	}
	if err := v.checkQueue(name, anyOf...); err != nil {
		return nil, err
	}
	q := v.host.Queue(name)
	if err := s.checkOwner(q); err != nil {
		return nil, err
	}
	return q, nil
}

func (s *Session) checkOwner(q *topology.Queue) error {
	if q != nil && q.Exclusive() && q.Owner != s.owner && !s.system {
		return q.Locked()
	}
	return nil
}

func (c *Core) inspect(ctx context.Context, q *topology.Queue, use bool) (reply wire.Reply, err error) {
	for range maxAttempts {
		reply, err = c.Link(q).Call(ctx, Ref(q), func(b *wire.Batch, r wire.RequestID) { b.Inspect(r, q.ID, use) })
		if !errors.Is(err, shard.ErrLinkReset) {
			break
		}
	}
	return reply, err
}

// PurgeQueue removes the messages that no consumer holds, and returns their count.
func (s *Session) PurgeQueue(ctx context.Context, name string) (uint32, error) {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return 0, err
	}
	q, err := s.Queue(name, Read)
	if err != nil {
		return 0, err
	}
	if q.Type == topology.Stream {
		return 0, refusal.Errorf(refusal.Unsupported, "queue.purge not supported by stream queues %s", q)
	}
	reply, err := s.core.Link(q).Call(ctx, Ref(q), func(b *wire.Batch, r wire.RequestID) { b.Purge(r, q.ID) })
	if err != nil {
		return 0, Unavailable(q, err)
	}
	if reply.Status == wire.OK {
		return count(reply.Count), nil
	}
	if err := s.reapIfDeleting(ctx, q, reply); err != nil {
		return 0, err
	}
	return 0, topology.NoQueue(q.VHost, q.Name)
}

// PauseQueue stops or restarts deliveries. It has taken effect when it returns.
func (s *Session) PauseQueue(ctx context.Context, name string, paused bool) error {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return err
	}
	q, err := s.Queue(name, Configure)
	if err != nil {
		return err
	}
	if _, err := s.core.Commit(ctx, &topology.PauseQueue{ID: q.ID, Paused: paused}); err != nil {
		return err
	}
	if q = s.core.State().QueueByID(q.ID); q == nil {
		return topology.NoQueue(s.vhost, name)
	}
	// Any request carries the new configuration ahead of it.
	_, err = s.core.inspect(ctx, q, false)
	if err == nil && paused && s.core.State().FeatureLevel() >= feature.Safekeeping {
		_, err = s.core.Link(q).Call(ctx, Ref(q), func(b *wire.Batch, r wire.RequestID) { b.RecallReadAhead(r, q.ID) })
	}
	if err != nil {
		return Unavailable(q, err)
	}
	return nil
}
