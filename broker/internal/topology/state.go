// Package topology is everything a cluster knows apart from messages: virtual
// hosts, users, permissions, policies, exchanges, queues, bindings, and where
// each queue lives.
//
// Invariants: a State, and all that is reachable from it, never changes, so it is
// read without locks. Apply is deterministic, so replicas that apply the same
// batches agree; nothing it computes depends on the order in which a map is
// iterated. No binding lacks either end. A queue's id is never used again.
//
// The package does no I/O and has no mutable state: its caller owns the current
// State and the log that leads to it.
package topology

import (
	"cmp"
	"encoding/json"
	"iter"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/queue/wire"
)

// State is the topology at one moment. Its iterators have no fixed order.
type State struct {
	// Version rises by one with each batch of the log that changes something.
	Version uint64
	// Seeded says that the first boot has created its user and virtual host.
	Seeded bool
	// Revocations rises when a user or a virtual host is deleted.
	Revocations uint64
	Layout      Layout

	level       feature.Level // Read it through FeatureLevel.
	lastQueueID wire.ID
	vhosts      pmap.Map[string, *VHost]
	users       pmap.Map[string, *User]
	globals     pmap.Map[string, json.RawMessage]
	queues      pmap.Map[wire.ID, *Queue]
	owned       pmap.Map[Owner, set[wire.ID]]
	delegations []*Delegation
}

type set[T comparable] = pmap.Map[T, struct{}]

func addTo[K, T comparable](d *pmap.Draft, m pmap.Map[K, set[T]], key K, item T) pmap.Map[K, set[T]] {
	return m.SetIn(d, key, m.At(key).SetIn(d, item, struct{}{}))
}

func removeFrom[K, T comparable](m pmap.Map[K, set[T]], key K, item T) pmap.Map[K, set[T]] {
	if rest := m.At(key).Delete(item); rest.Len() > 0 {
		return m.Set(key, rest)
	}
	return m.Delete(key)
}

// New returns the state of a cluster that has never run.
func New() *State { return new(State) }

// VHost returns a virtual host, or nil.
func (s *State) VHost(name string) *VHost { return s.vhosts.At(name) }

// VHosts yields every virtual host.
func (s *State) VHosts() iter.Seq[*VHost] { return s.vhosts.Values() }

// User returns a user, or nil.
func (s *State) User(name string) *User { return s.users.At(name) }

// Users yields every user.
func (s *State) Users() iter.Seq[*User] { return s.users.Values() }

// Global returns the value of a global parameter.
func (s *State) Global(name string) (json.RawMessage, bool) { return s.globals.Get(name) }

// ClusterNameGlobal is the global parameter that holds the name that an operator has given the cluster.
const ClusterNameGlobal = "cluster_name"

// ClusterName returns that name, or else the configured one, or else the default.
func (s *State) ClusterName(configured string) string {
	var name string
	raw, _ := s.Global(ClusterNameGlobal)
	_ = json.Unmarshal(raw, &name) // If it is unset or not text, the default stands.
	return cmp.Or(name, configured, "warren")
}

// Globals yields every global parameter.
func (s *State) Globals() iter.Seq2[string, json.RawMessage] { return s.globals.All() }

// QueueByID returns a queue, or nil.
func (s *State) QueueByID(id wire.ID) *Queue { return s.queues.At(id) }

// Queues yields the queues of all virtual hosts, hidden delay queues included.
func (s *State) Queues() iter.Seq[*Queue] { return s.queues.Values() }

// Deleted reports whether an id is spent and its queue, if it had one, is gone for good, as
// opposed to being too new for this State to know.
func (s *State) Deleted(id wire.ID) bool {
	return id <= s.lastQueueID && s.queues.At(id) == nil && !s.awaitsDeclare(id)
}

// QueueChanges reports each queue that differs from what it was in since, with
// nil for absent. It costs about as much as the changes did.
func (s *State) QueueChanges(since *State, changed func(old, now *Queue)) {
	pmap.Diff(since.queues, s.queues, func(_ wire.ID, old, now *Queue) { changed(old, now) })
}
