//go:build unix

package main

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/test/memnet"
)

// cut sets the links from each of one side to each of the other.
func (r *round) cut(from, to []*node, c memnet.Condition) {
	r.stir()
	r.note("links from %v to %v are %v", from, to, c)
	for _, a := range from {
		for _, b := range to {
			r.platform.Set(a.name, b.name, c)
		}
	}
}

// maroon parts some nodes from the rest, in both directions.
func (r *round) maroon(c memnet.Condition, nodes ...*node) {
	r.cut(nodes, r.others(nodes...), c)
	r.cut(r.others(nodes...), nodes, c)
}

// holdMinority lets a partition last in which the node can reach no other. It must
// confirm nothing meanwhile, and in the end tell its clients.
func (r *round) holdMinority(n *node) {
	began := time.Now()
	n.cutOff.Store(&began)
	if !r.hold() {
		return
	}
	told := func() bool {
		return slices.ContainsFunc(r.disturbancesSince(began), func(d disturbance) bool { return d.client.home == n })
	}
	r.await(n.name+" to tell its clients that it is cut off", told)
	if waited := time.Since(began); waited > dismissalLimit {
		r.complain("%s kept its clients for %v without a majority", n, waited)
	}
}

func (r *round) isolateLeader() {
	victim := r.leader()
	r.notePause("partition", r.outlast(victim, func() {
		r.maroon(memnet.Silent, victim)
		r.holdMinority(victim)
	}))
}

func (r *round) cutOneWay() {
	victim := r.leader()
	from, to := []*node{victim}, r.others(victim)
	if r.oneIn(2) {
		from, to = to, from
	}
	r.notePause("one-way partition", r.outlast(victim, func() {
		r.cut(from, to, memnet.Silent)
		r.holdMinority(victim)
	}))
}

// split parts the largest minority from the rest. Of five nodes, that can take
// the majority of a shard with it.
func (r *round) split() {
	r.maroon([]memnet.Condition{memnet.Silent, memnet.Refused}[r.random.IntN(2)], r.pick((len(r.members())-1)/2, r.members())...)
	r.hold()
}

// spoilLinks leaves nodes with different views of who can be reached.
func (r *round) spoilLinks() {
	for range 1 + r.random.IntN(len(r.members())) {
		r.spoilLink()
	}
	r.hold()
}

func (r *round) spoilLink() {
	if len(r.members()) == 1 {
		return
	}
	pair := r.pick(2, r.members())
	r.cut(pair[:1], pair[1:], memnet.Silent+memnet.Condition(r.random.IntN(3)))
}
