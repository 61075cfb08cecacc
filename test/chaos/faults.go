//go:build unix

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/test/chaos/network"
)

const (
	// A long fault outlasts the 5 and 6 s after which a silent node is given up.
	minLongFault, maxLongFault   = 6500 * time.Millisecond, 9 * time.Second
	minShortFault, maxShortFault = 100 * time.Millisecond, 2500 * time.Millisecond
	// dismissalLimit is how long a node without a majority may keep its clients.
	dismissalLimit = 15 * time.Second
	calmSpell      = 15 * time.Second
)

// fault harms a cluster that is whole. The round undoes whatever it leaves.
type fault struct {
	name   string
	strike func(*round)
	// rigged means that it cannot be done to the shipped binary.
	rigged bool
}

func faults() []fault {
	return []fault{
		{"kill-leader", func(r *round) { r.failOver("kill", func(n *node) { r.kill(n) }) }, false},
		{"freeze-leader", func(r *round) { r.failOver("freeze", (*node).freeze) }, false},
		{"freeze-topology", (*round).freezeTopologyLeader, false},
		{"kill-majority", (*round).killMajority, false},
		{"isolate-leader", (*round).isolateLeader, true},
		{"one-way", (*round).cutOneWay, true},
		{"split", (*round).split, true},
		{"bad-links", (*round).spoilLinks, true},
		{"stall-disk", (*round).stallLeadersDisk, true},
		{"power-one", func(r *round) { r.failOver("power cut", func(n *node) { r.cutPower(n) }) }, true},
		{"power-all", func(r *round) { r.cutPower(r.members()...) }, true},
		{"flurry", (*round).flurry, true},
		{"wipe", (*round).wipe, false},
		{"damage", (*round).damage, false},
		{"rolling-restart", (*round).rollingRestart, false},
		{"drain", (*round).drainAndRebalance, false},
		{"replace-dead", (*round).replaceDead, false},
		{"grow-shrink", (*round).growAndShrink, false},
	}
}

// calm is no fault. With a high rate, it shows that load alone deposes no leader.
func calm() fault {
	return fault{name: "calm", strike: func(r *round) {
		terms := func() (sum uint64) {
			r.awaitWhole()
			for _, group := range append(r.lastStatus.Shards, r.lastStatus.Topology) {
				sum += group.Term
			}
			return sum
		}
		before := terms()
		r.notePause("calm spell", r.spare(nil, func() { r.sleep(calmSpell) }))
		if after := terms(); after != before {
			r.complain("a healthy cluster held %d elections", after-before)
		}
	}}
}

func (r *round) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.random.Int64N(int64(most-least)))
}

func (r *round) oneIn(n int) bool { return r.random.IntN(n) == 0 }

// hold lets a fault last, and reports whether that was long.
func (r *round) hold() (long bool) {
	if long = r.oneIn(3); long {
		r.sleep(r.between(minLongFault, maxLongFault))
	} else {
		r.sleep(r.between(minShortFault, maxShortFault))
	}
	return long
}

// awaitConfirms waits until each of the nodes has every shard confirm a new message.
func (r *round) awaitConfirms(nodes []*node) {
	now := time.Now()
	for _, n := range nodes {
		r.await("confirms on "+n.name, func() bool { return n.probe.worksSince(now) })
	}
}

// spare runs harm, which must cost the clients of the other nodes only a pause,
// and returns the longest.
func (r *round) spare(victim *node, harm func()) (pause time.Duration) {
	began, others := time.Now(), r.others(victim)
	for _, n := range others {
		n.probe.takeLongestGap()
	}
	harm()
	r.awaitConfirms(others)
	for _, n := range others {
		pause = max(pause, n.probe.takeLongestGap())
	}
	r.wantUndisturbed(victim, began)
	return pause
}

// outlast is spare for harm that is then undone. The victim's return, with all that it
// still believes, must not disturb the others either.
func (r *round) outlast(victim *node, harm func()) (pause time.Duration) {
	pause = r.spare(victim, harm)
	returned := time.Now()
	r.recover()
	r.wantUndisturbed(victim, returned)
	return pause
}

func (r *round) wantUndisturbed(victim *node, began time.Time) {
	for _, d := range r.disturbancesSince(began) {
		if d.node != victim && !d.client.unreplicated {
			r.complain("with only %v in trouble, the %s on %s saw: %v", victim, d.client.name, d.node, d.err)
		}
	}
}

func (r *round) failOver(how string, harm func(*node)) {
	victim := r.leader()
	pause := r.outlast(victim, func() {
		harm(victim)
		r.hold()
	})
	r.notePause(how, pause)
	if r.maxPause > 0 && pause > r.maxPause {
		r.complain("confirms paused for %v after the %s of %s", pause, how, victim)
	}
}

// freezeTopologyLeader leaves a node that wakes up believing that it still leads, and
// that all the others have been silent for too long.
func (r *round) freezeTopologyLeader() {
	victim := r.member(r.lastStatus.Topology.Leader)
	r.notePause("freeze", r.outlast(victim, func() {
		victim.freeze()
		r.sleep(r.between(minLongFault, maxLongFault))
	}))
}

func (r *round) notePause(how string, pause time.Duration) {
	r.note("confirms paused for %v", pause)
	r.tally.pauses[how] = append(r.tally.pauses[how], pause)
}

func (r *round) stallLeadersDisk() {
	victim := r.leader()
	r.notePause("stalled disk", r.outlast(victim, func() {
		victim.stallDisk()
		r.hold()
	}))
}

func (r *round) killMajority() {
	size := len(r.members())
	r.kill(r.pick(size/2+1+r.random.IntN(size/2+1), r.members())...)
	r.hold()
}

// cut sets the links from each of one side to each of the other.
func (r *round) cut(from, to []*node, c network.Condition) {
	r.note("links from %v to %v are %s", from, to, []string{"healthy", "silent", "refused", "slow"}[c])
	for _, a := range from {
		for _, b := range to {
			r.network.Set(a.name, b.name, c)
		}
	}
}

// maroon parts some nodes from the rest, in both directions.
func (r *round) maroon(c network.Condition, nodes ...*node) {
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
		r.maroon(network.Silent, victim)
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
		r.cut(from, to, network.Silent)
		r.holdMinority(victim)
	}))
}

// split parts the largest minority from the rest. Of five nodes, that can take
// the majority of a shard with it.
func (r *round) split() {
	r.maroon([]network.Condition{network.Silent, network.Refused}[r.random.IntN(2)], r.pick((len(r.members())-1)/2, r.members())...)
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
	pair := r.pick(2, r.members())
	r.cut(pair[:1], pair[1:], network.Silent+network.Condition(r.random.IntN(3)))
}

// flurry strikes again before the cluster has recovered.
func (r *round) flurry() {
	for range 6 + r.random.IntN(10) {
		n, choice := r.anyBut(), r.random.IntN(10)
		switch {
		case choice == 0:
			r.cutPower(r.members()...)
			r.reviveAll()
		case choice == 1:
			r.reviveAll()
		case choice == 2:
			r.cutPower(n)
			n.start()
		case choice == 3:
			r.kill(n)
		case choice == 4:
			r.spoilLink()
		case choice == 5:
			r.maroon(network.Silent, n)
		case !n.healthy() || choice > 7:
			n.revive()
		case choice == 6:
			n.freeze()
		default:
			n.stallDisk()
		}
		r.sleep(r.between(50*time.Millisecond, 900*time.Millisecond))
	}
}

func (r *round) reviveAll() {
	for _, n := range r.members() {
		n.cutOff.Store(nil)
	}
	r.note("heal")
	r.network.Heal()
	for _, n := range r.pick(len(r.members()), r.members()) {
		n.revive()
	}
}

// recover undoes all harm, and waits until every workload moves again.
func (r *round) recover() {
	r.reviveAll()
	r.awaitWhole()
	r.awaitConfirms(r.members())
	confirmed, acked := make([]int, len(r.workloads)), make([]int, len(r.workloads))
	for i, w := range r.workloads {
		confirmed[i], acked[i] = w.ledger.Progress()
	}
	for i, w := range r.workloads {
		r.retry(w.name+" to move", func() error {
			if c, a := w.ledger.Progress(); c == confirmed[i] || a == acked[i] {
				return fmt.Errorf("%d new confirms and %d new acks", c-confirmed[i], a-acked[i])
			}
			return nil
		})
	}
	r.awaitWhole()
}
