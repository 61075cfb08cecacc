package core

import (
	"maps"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// repairInterval is how soon work that failed is tried again.
const repairInterval = time.Second

// reconciler makes the shards that this node leads agree with the topology. It
// pushes the feature level and changed configurations, deletes the queues that the
// topology no longer has, and deletes from the topology those that a shard is deleting.
// It also deletes exclusive queues that have outlived their connection to this node.
//
// All of it is safe to repeat, so nothing is stored: a new leader, or one whose
// command was lost, compares the whole shard.
type reconciler struct {
	core *Core
	wake wake.Signal

	mu   sync.Mutex
	news news
	// claimed holds the queues that a session is deleting from their shard itself.
	claimed map[wire.ID]bool

	// These belong to run.
	seen    *topology.State
	leading map[shard.ID]bool
	// removals are the queues that are yet to be deleted from the topology.
	removals []wire.ID
	counts   queueCounts
}

// news is what shards and sessions have said since run last looked.
type news struct {
	leading           map[shard.ID]bool // True asks for a comparison of the whole shard.
	failed            map[shard.ID]bool
	deleting, created []placed
	exclusive         []wire.ID // Newly declared here.
}

type placed struct {
	shard shard.ID
	queue wire.ID
}

func newReconciler(c *Core) *reconciler {
	r := &reconciler{core: c, wake: wake.NewSignal(), seen: c.State(), leading: map[shard.ID]bool{}, claimed: map[wire.ID]bool{}}
	r.counts = queueCounts{meter: c.settings.Meter, exclusive: map[wire.ID]bool{}}
	r.takeNews()
	return r
}

func (r *reconciler) tell(note func(*news)) {
	r.mu.Lock()
	note(&r.news)
	r.mu.Unlock()
	r.wake.Raise()
}

func (r *reconciler) takeNews() news {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.news
	r.news = news{leading: map[shard.ID]bool{}, failed: map[shard.ID]bool{}}
	return taken
}

func (r *reconciler) notice(id shard.ID, notice queue.Notice) {
	switch notice.Kind {
	case queue.QueueDeleting:
		r.tell(func(n *news) { n.deleting = append(n.deleting, placed{id, notice.Queue}) })
	case queue.QueueCreated:
		// A node that has not yet heard of a deletion or a policy can bring back
		// the queue, or its old configuration.
		r.tell(func(n *news) { n.created = append(n.created, placed{id, notice.Queue}) })
	}
}

func (r *reconciler) run() {
	defer r.core.replicas.Subscribe(replica.Observer{
		Leading: func(id shard.ID, leading bool) { r.tell(func(n *news) { n.leading[id] = leading }) },
		Notice:  r.notice,
	})()
	repair := time.NewTicker(repairInterval)
	defer repair.Stop()
	stale := map[shard.ID]bool{}
	for repairing := false; ; {
		changed := r.core.cluster.Changed()
		n := r.takeNews()
		maps.Copy(r.leading, n.leading)
		maps.Copy(stale, n.failed)
		if repairing {
			maps.Copy(n.leading, stale)
			clear(stale)
		}
		r.step(n)
		select {
		case <-changed:
			repairing = false
		case <-r.wake:
			repairing = false
		case <-repair.C:
			repairing = true
		case <-r.core.life.Done():
			return
		}
	}
}

func (r *reconciler) step(n news) {
	state := r.core.State()
	state.QueueChanges(r.seen, r.follow)
	r.counts.reported(n.exclusive, state)
	if state.FeatureLevel() != r.seen.FeatureLevel() {
		maps.Copy(n.leading, r.leading)
	}
	r.seen = state
	for _, p := range n.created {
		if state.Deleted(p.queue) {
			r.delete(p)
		} else if q := state.QueueByID(p.queue); q != nil && q.ConfigVersion > 1 {
			r.configure(q)
		}
	}
	for _, p := range n.deleting {
		r.removals = append(r.removals, p.queue)
	}
	for id := range n.leading {
		if r.leading[id] {
			r.compare(id)
		}
	}
	if r.core.orphaned.Swap(false) {
		for q := range state.Queues() {
			r.checkOwner(q)
		}
	}
	r.commitRemovals()
}

// needsMachine reports whether a queue must exist in its shard before its first
// use: to count down to its expiry, or to be read without going through the log.
func needsMachine(q *topology.Queue) bool { return q.Type == topology.Stream || q.Config().Expires > 0 }

func (r *reconciler) follow(old, now *topology.Queue) {
	switch {
	case now == nil:
		if id := shard.ID(old.Shard); r.leading[id] {
			r.delete(placed{id, old.ID})
			r.counts.disappeared(old)
		}
	case old == nil:
		r.checkOwner(now)
		if r.leading[shard.ID(now.Shard)] {
			r.counts.appeared(now)
			if now.ConfigVersion > 1 || needsMachine(now) {
				r.configure(now)
			}
		}
	case now.ConfigVersion != old.ConfigVersion && r.leading[shard.ID(now.Shard)]:
		r.configure(now)
	}
}

// checkOwner catches a declare that was committed after its connection had closed,
// and a connection that could not clean up after itself.
func (r *reconciler) checkOwner(q *topology.Queue) {
	c := r.core
	if q.Owner.Node == c.cluster.Self() && (q.Owner.Boot != c.cluster.Incarnation() || !c.clients.Connected(q.Owner.Connection)) {
		r.removals = append(r.removals, q.ID)
	}
}

// compare checks every queue of a shard, in both directions.
func (r *reconciler) compare(id shard.ID) {
	replica := r.core.replicas.Get(id)
	if replica == nil {
		return
	}
	if replica.FeatureLevel() < r.seen.FeatureLevel() {
		// The link puts the level before any command, so any will do for an idle shard.
		r.core.shards.Link(id).Request(shard.Queue{}, func(b *wire.Batch, request wire.RequestID) { b.Inspect(request, 0, false) }, r.watch(id))
	}
	versions := map[wire.ID]uint64{}
	err := replica.Queues(func(_ *queue.Machine, info queue.Info) bool {
		if versions[info.ID] = info.Version; info.Deleting {
			r.removals = append(r.removals, info.ID)
		}
		return true
	})
	if err != nil {
		r.failed(id)
		return
	}
	for queueID := range versions {
		if r.seen.Deleted(queueID) {
			r.delete(placed{id, queueID})
		}
	}
	for q := range r.seen.Queues() {
		if shard.ID(q.Shard) != id {
			continue
		}
		if version, exists := versions[q.ID]; exists && version < q.ConfigVersion || !exists && needsMachine(q) {
			r.configure(q)
		}
	}
}

// configure sends a request only to learn if the configuration before it is lost.
func (r *reconciler) configure(q *topology.Queue) {
	r.core.Link(q).Request(Ref(q), func(b *wire.Batch, request wire.RequestID) { b.Inspect(request, q.ID, false) }, r.watch(shard.ID(q.Shard)))
}

// claim leaves a queue's deletion from its shard to the caller, unless another has claimed it.
func (r *reconciler) claim(id wire.ID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.claimed[id]
	r.claimed[id] = true
	return !taken
}

// release ends a claim. Unless the queue has been deleted, its whole shard is compared.
func (r *reconciler) release(q *topology.Queue, deleted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.claimed, q.ID); !deleted {
		r.news.failed[shard.ID(q.Shard)] = true
	}
}

func (r *reconciler) delete(p placed) {
	r.mu.Lock()
	claimed := r.claimed[p.queue]
	r.mu.Unlock()
	if claimed {
		return
	}
	link := r.core.shards.Link(p.shard)
	link.Pace(p.queue) // A virtual host takes all its queues along.
	link.Request(shard.Queue{ID: p.queue}, func(b *wire.Batch, request wire.RequestID) { b.Delete(request, p.queue) }, r.watch(p.shard))
}

func (r *reconciler) watch(id shard.ID) shard.Done {
	return func(_ wire.Reply, err error) {
		if err != nil {
			r.failed(id)
		}
	}
}

// failed does not wake run: the next tick is soon enough, and cannot spin.
func (r *reconciler) failed(id shard.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.news.failed[id] = true
}

func (r *reconciler) commitRemovals() {
	if len(r.removals) == 0 {
		return
	}
	// Uncommitted queues go in a batch of their own, since a mixed one would end their delegation.
	var delegated, others []topology.Command
	for _, id := range r.removals {
		if command := (&topology.DeleteQueue{ID: id}); r.core.State().Delegated(id) {
			delegated = append(delegated, command)
		} else {
			others = append(others, command)
		}
	}
	var err error
	for _, batch := range [...][]topology.Command{delegated, others} {
		if len(batch) > 0 && err == nil {
			_, err = r.core.Commit(r.core.life, batch...)
		}
	}
	if err == nil {
		r.removals = nil
	} else if clock.Sleep(r.core.life, repairInterval) {
		r.core.log.Warn("Expired and abandoned queues cannot be deleted yet", "queues", len(r.removals), "error", err)
	}
}
