package topology

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// The queue types.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// Owner is the connection that an exclusive queue belongs to.
type Owner struct {
	Node             NodeID
	Boot, Connection uint64
}

func (o *Owner) fields(c *codec.Coder) {
	codec.Ints(c, &o.Node)
	codec.Ints(c, &o.Boot, &o.Connection)
}

// Queue is a queue or stream: what was declared, and where it lives.
type Queue struct {
	ID          wire.ID
	VHost, Name string
	Type        string
	Shard       ShardID
	Home        NodeID // Of a classic queue; otherwise 0.

	Durable, AutoDelete, Paused bool
	// DelayQueue marks the hidden queue of a delayed exchange, whose name it bears.
	DelayQueue bool
	Owner      Owner
	// Arguments are sorted, and include x-queue-type.
	Arguments              amqp.Table
	Policy, OperatorPolicy string
	// ConfigVersion rises whenever the result of Config changes.
	ConfigVersion uint64

	policy, operatorPolicy *Policy
	// level is the cluster's feature level, which Config may depend on.
	level     feature.Level
	vhostBorn uint64
}

func (q *Queue) fields(c *codec.Coder) {
	codec.Ints(c, &q.ID)
	codec.Ints(c, &q.Shard)
	codec.Ints(c, &q.Home)
	codec.Ints(c, &q.ConfigVersion)
	c.Texts(&q.VHost, &q.Name, &q.Type, &q.Policy, &q.OperatorPolicy)
	c.Bools(&q.Durable, &q.AutoDelete, &q.Paused, &q.DelayQueue)
	q.Owner.fields(c)
	codeTable(c, &q.Arguments)
}

// String names the queue as error texts do.
func (q *Queue) String() string { return DescribeQueue(q.VHost, q.Name) }

// Exclusive reports whether the queue belongs to one connection.
func (q *Queue) Exclusive() bool { return q.Owner != Owner{} }

// Locked is the error for a connection that is not the queue's owner.
func (q *Queue) Locked() *refusal.Error {
	return refusal.Errorf(refusal.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared "+
		"on another connection or the exclusive property value does not match that of the original declaration.", q)
}

// DeclareQueue creates a queue, or checks that the existing one is equivalent.
type DeclareQueue struct {
	VHost, Name         string
	Durable, AutoDelete bool
	ServerNamed         bool // The client left the name to the broker.
	Owner               Owner
	Arguments           amqp.Table
	// Origin is the declaring node, and DefaultType its default queue type.
	Origin      NodeID
	DefaultType string
}

func (d *DeclareQueue) fields(c *codec.Coder) {
	c.Texts(&d.VHost, &d.Name, &d.DefaultType)
	c.Bools(&d.Durable, &d.AutoDelete, &d.ServerNamed)
	d.Owner.fields(c)
	codeTable(c, &d.Arguments)
	codec.Ints(c, &d.Origin)
}

func (d *DeclareQueue) apply(t *txn) *refusal.Error {
	q, err := d.newQueue(t)
	if q != nil {
		t.addQueue(q, q.placement(d.Origin))
		t.created = true
	}
	return err
}

// newQueue returns the queue, yet without an id or a shard, or nil if it exists or is refused.
func (d *DeclareQueue) newQueue(t *txn) (*Queue, *refusal.Error) {
	v, err := t.needVHost(d.VHost)
	if err != nil {
		return nil, err
	}
	q := &Queue{VHost: v.Name, Name: d.Name, AutoDelete: d.AutoDelete, Owner: d.Owner, Arguments: d.Arguments, level: t.FeatureLevel(), vhostBorn: v.Born}
	q.Durable = d.Durable && !q.Exclusive()
	if _, given := d.Arguments.Get(queueTypeArgument); !given {
		q.Arguments = q.Arguments.With(queueTypeArgument, amqp.String(d.TypeIn(v)))
	}
	q.Arguments = q.Arguments.Sorted()
	if old := v.Queue(d.Name); old != nil {
		return nil, compareQueues(q, old)
	}
	if q.Type = d.TypeIn(v); typeNamed(q.Type) == 0 {
		given, _ := q.Arguments.Get(queueTypeArgument)
		return nil, refuse("invalid arg 'x-queue-type' for %s: unsupported queue type %s: there are classic, quorum and stream", q, show(given))
	}
	if err := cmp.Or(checkName("queue", d.Name), checkArgumentSize(d.Arguments), checkQueueArguments(q), d.checkProperties(q), t.checkQueueRoom(v, q)); err != nil {
		return nil, err
	}
	q.follow(t.queuePolicies(v, q))
	return q, nil
}

// TypeIn returns the type that the declare asks for, which may be no valid one. A
// default applies only where it can: clients' temporary queues stay classic.
func (d *DeclareQueue) TypeIn(v *VHost) string {
	if given, ok := d.Arguments.Get(queueTypeArgument); ok {
		name, _ := given.Text()
		return name
	}
	if !d.Durable || d.AutoDelete || d.ServerNamed || d.Owner != (Owner{}) {
		return Classic
	}
	return cmp.Or(v.DefaultQueueType, d.DefaultType, Classic)
}

func (d *DeclareQueue) checkProperties(q *Queue) *refusal.Error {
	switch {
	case q.Type == Classic:
		return nil
	case d.ServerNamed:
		return refuse("Cannot declare a server-named queue for type %s", typeNamed(q.Type).module())
	case q.AutoDelete:
		return refuse("invalid property 'auto-delete' for %s", q)
	case q.Exclusive():
		return refuse("invalid property 'exclusive-owner' for %s", q)
	case !q.Durable:
		return refuse("invalid property 'non-durable' for %s", q)
	}
	return nil
}

func (t *txn) checkQueueRoom(v *VHost, q *Queue) *refusal.Error {
	if limit, limited := v.Limits[MaxQueues]; limited && int64(v.QueueCount()) >= limit {
		return refuse("cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", q.Name, v.Name, limit)
	}
	return checkRoom("queues", t.queues.Len(), maxQueues)
}

func compareQueues(declared, q *Queue) *refusal.Error {
	if declared.Owner != q.Owner {
		return q.Locked()
	}
	err := cmp.Or(
		sameProperty(q, "durable", declared.Durable, q.Durable),
		sameProperty(q, "auto_delete", declared.AutoDelete, q.AutoDelete),
		sameArgument(q, queueTypeArgument, declared.Arguments, q.Arguments),
	)
	for i := 0; i < len(rules) && err == nil; i++ {
		if rules[i].argumentOf&typeNamed(q.Type) != 0 {
			err = sameArgument(q, rules[i].argument, declared.Arguments, q.Arguments)
		}
	}
	return err
}

func (q *Queue) placement(origin NodeID) Placement {
	locator := cmp.Or(q.text("x-queue-leader-locator"), q.text("x-queue-master-locator"))
	members := cmp.Or(q.number("x-quorum-initial-group-size"), q.number("x-initial-cluster-size"), q.number("x-target-group-size"))
	return Placement{
		Replicated:  q.Type != Classic,
		Members:     int(min(members, MaxMembers)),
		Balanced:    locator != "" && locator != "client-local",
		ClientLocal: locator == "client-local",
		Origin:      origin,
		Pinned:      q.Exclusive(),
	}
}

// addQueue gives a new queue its id and its shard.
func (t *txn) addQueue(q *Queue, p Placement) {
	t.lastQueueID++
	q.ID, q.ConfigVersion = t.lastQueueID, 1
	p.Level = t.FeatureLevel()
	t.Layout, q.Shard = t.Layout.Place(p)
	q.Home, _ = q.Shard.Local()
	t.putQueue(q)
}

func (t *txn) putQueue(q *Queue) {
	t.queues, t.changed = t.queues.SetIn(t.draft, q.ID, q), true
	if q.Exclusive() {
		t.owned = addTo(t.draft, t.owned, q.Owner, q.ID)
	}
	if !q.DelayQueue {
		v := t.edit(q.VHost)
		v.queues = v.queues.SetIn(t.draft, q.Name, q)
	}
}

// reconfigure replaces a queue by a changed copy, and lets its shard know if that matters.
func (t *txn) reconfigure(old *Queue, change func(*Queue)) {
	q := *old
	if change(&q); q.Config() != old.Config() {
		q.ConfigVersion++
	}
	t.putQueue(&q)
}

// forgetQueue removes what is known of a queue outside its virtual host.
func (t *txn) forgetQueue(q *Queue) {
	t.queues, t.changed = t.queues.Delete(q.ID), true
	t.Layout = t.Layout.Release(q.Shard)
	if q.Exclusive() {
		t.owned = removeFrom(t.owned, q.Owner, q.ID)
	}
}

func (t *txn) deleteQueue(q *Queue) {
	t.forgetQueue(q)
	v := t.edit(q.VHost)
	v.queues = v.queues.Delete(q.Name)
	t.deleteExchanges(q.VHost, v.unbindAll(exchange.Destination{Name: q.Name})...)
}

// DeleteQueue deletes a queue and its bindings. It names the queue by id, so that
// a late or repeated one cannot hit a new queue of the same name.
type DeleteQueue struct{ ID wire.ID }

func (d *DeleteQueue) fields(c *codec.Coder) { codec.Ints(c, &d.ID) }

func (d *DeleteQueue) apply(t *txn) *refusal.Error {
	if q := t.QueueByID(d.ID); q != nil && !q.DelayQueue {
		t.deleteQueue(q)
	}
	return nil
}

// PauseQueue stops or restarts a queue's deliveries.
type PauseQueue struct {
	ID     wire.ID
	Paused bool
}

func (p *PauseQueue) fields(c *codec.Coder) {
	codec.Ints(c, &p.ID)
	c.Bools(&p.Paused)
}

func (p *PauseQueue) apply(t *txn) *refusal.Error {
	old := t.QueueByID(p.ID)
	if old == nil {
		return refusal.Errorf(refusal.NotFound, "the queue has been deleted")
	}
	if old.Paused != p.Paused {
		t.reconfigure(old, func(q *Queue) { q.Paused = p.Paused })
	}
	return nil
}
