package topology

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

// OwnedBy returns a connection's exclusive queues.
func (s *State) OwnedBy(o Owner) []*Queue {
	var list []*Queue
	for id := range s.owned.At(o).All() {
		list = append(list, s.QueueByID(id))
	}
	return list
}

// ReleaseOwner deletes the exclusive queues of a connection that has ended.
type ReleaseOwner struct{ Owner Owner }

func (r *ReleaseOwner) fields(c *codec.Coder) { r.Owner.fields(c) }

func (r *ReleaseOwner) apply(t *txn) *refusal.Error {
	for _, q := range t.OwnedBy(r.Owner) {
		t.deleteQueue(q)
	}
	return nil
}

// ChangeLayout changes the nodes or shards, and deletes what goes with a node
// that has died, restarted or been removed.
type ChangeLayout struct{ Change LayoutChange }

func (l *ChangeLayout) fields(c *codec.Coder) {
	if c.Reading() {
		readLayoutJSON(&c.In, "a change of the cluster layout", &l.Change)
	} else {
		c.Out = appendLayoutJSON(c.Out, l.Change)
	}
}

func (l *ChangeLayout) apply(t *txn) *refusal.Error {
	next, gone, err := t.Layout.Change(l.Change, t.FeatureLevel())
	if err != nil {
		return refuse("%s", err)
	}
	t.Layout, t.changed = next, true
	t.adjustDelegations(l.Change, gone)
	if gone == 0 {
		return nil
	}
	for q := range t.Queues() {
		if q.Home == l.Change.Node && q.goesWith(gone) {
			t.deleteQueue(q)
		}
	}
	// A transient exchange lasts for as long as any node does.
	if gone == ScopeTransient && len(t.Layout.Nodes()) == 1 {
		t.deleteTransientExchanges()
	}
	return nil
}

func (q *Queue) goesWith(scope Scope) bool {
	return q.Exclusive() || scope >= ScopeTransient && !q.Durable || scope >= ScopeAll
}

func (t *txn) deleteTransientExchanges() {
	for v := range t.VHosts() {
		for x := range v.Exchanges() {
			if !x.Durable {
				t.deleteExchanges(v.Name, x.Name)
			}
		}
	}
}
