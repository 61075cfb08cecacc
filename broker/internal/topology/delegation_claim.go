package topology

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

const (
	// maxUncommittedToClaim is the count of queues and bindings at which a delegation claims no more names.
	maxUncommittedToClaim = 64
	// firstClaims is how many queues it may have beyond the number that it has deleted.
	firstClaims = 8
)

// claimPays reports whether the delegation's queues are few and short-lived. After each commit,
// such as a claim, every node adds them all to its State again, so queues that last are cheaper in the log.
func (u *uncommitted) claimPays() bool {
	deleted := u.Declared - u.queues.Len()
	return u.size() < maxUncommittedToClaim && u.queues.Len() < firstClaims+deleted
}

type queueName struct{ vhost, name string }

func (n *queueName) fields(c *codec.Coder) { c.Texts(&n.vhost, &n.name) }

// ClaimName reserves a name that a client has chosen for a node's delegation, until that ends.
// The queue of that name can then be declared, bound and deleted like a server-named one, and
// any other use of the name recalls the delegation. A name that is in use is not claimed, which
// is no refusal: the declare then goes through the log, and gets its answer there.
type ClaimName struct {
	node  NodeID
	queue queueName
}

// Claim returns the command that lets a declare be made under a delegation. It returns nil for
// any other batch, and if a claim is needless, cannot succeed or would not pay.
func (s *State) Claim(d *Delegation, commands []Command) *ClaimName {
	if d.Recalled || !d.claimPays() || !s.Delegable(commands) {
		return nil
	}
	declare := commands[0].(*DeclareQueue)
	if claim := (&ClaimName{d.Node, queueName{declare.VHost, declare.Name}}); s.grants(claim) {
		return claim
	}
	return nil
}

func (s *State) grants(c *ClaimName) bool {
	d, v := s.Delegation(c.node), s.VHost(c.queue.vhost)
	return d != nil && d.claims.Len() < delegatedIDs && v != nil && v.Queue(c.queue.name) == nil && !Reserved(c.queue.name) &&
		!slices.ContainsFunc(s.delegations, func(d *Delegation) bool { return d.hasClaimed(c.queue.vhost, c.queue.name) })
}

func (c *ClaimName) fields(coder *codec.Coder) {
	codec.Ints(coder, &c.node)
	c.queue.fields(coder)
}

func (c *ClaimName) apply(t *txn) *refusal.Error {
	if t.grants(c) {
		t.editDelegation(c.node).addClaim(c.queue)
	}
	return nil
}

func (d *Delegation) addClaim(n queueName) { d.claims = d.claims.Set(n, struct{}{}) }

func (d *Delegation) hasClaimed(vhost, name string) bool {
	_, claimed := d.claims.Get(queueName{vhost, name})
	return claimed
}

func (d *Delegation) codeClaims(c *codec.Coder) {
	if c.Reading() {
		readAll(c, (*queueName).fields, func(n *queueName) *refusal.Error {
			d.addClaim(*n)
			return nil
		})
		return
	}
	writeAll(c, func(yield func(*queueName) bool) {
		for n := range d.claims.All() {
			if !yield(&n) {
				return
			}
		}
	}, (*queueName).fields)
}
