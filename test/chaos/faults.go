//go:build unix

package main

import (
	"time"

	"github.com/warrenmq/warren/test/memnet"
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
	traits trait
}

// trait says where a fault can be done.
type trait int

const (
	// rigged cannot be done to the shipped binary, and simulatedOnly to no process.
	rigged trait = 1 << iota
	simulatedOnly
	// alone can be done to a node on its own.
	alone
	// newestLevel is survived only once every node has been upgraded.
	newestLevel
	// onRequest is done only if -only names it.
	onRequest
)

func (f fault) has(t trait) bool { return f.traits&t != 0 }

func faults() []fault {
	return []fault{
		{"kill-leader", func(r *round) { r.failOver("kill", func(n *node) { r.kill(n) }) }, alone},
		{"freeze-leader", func(r *round) { r.failOver("freeze", (*node).freeze) }, 0},
		{"freeze-topology", (*round).freezeTopologyLeader, 0},
		{"kill-majority", (*round).killMajority, 0},
		{"isolate-leader", (*round).isolateLeader, rigged},
		{"one-way", (*round).cutOneWay, rigged},
		{"split", (*round).split, rigged},
		{"bad-links", (*round).spoilLinks, rigged},
		{"cut-clients", (*round).cutClients, simulatedOnly | alone},
		{"stall-disk", (*round).stallLeadersDisk, rigged | alone},
		{"power-one", func(r *round) { r.failOver("power cut", func(n *node) { r.cutPower(n) }) }, rigged},
		{"power-all", func(r *round) { r.cutPower(r.members()...) }, rigged | alone},
		{"flurry", (*round).flurry, rigged | alone},
		{"wipe", (*round).wipe, 0},
		{"damage", (*round).damage, 0},
		{"rolling-restart", (*round).rollingRestart, alone},
		{"drain", (*round).drainAndRebalance, 0},
		{"replace-dead", (*round).replaceDead, 0},
		{"grow-shrink", (*round).growAndShrink, 0},
		{"skew", (*round).skewClock, simulatedOnly | alone | newestLevel},
		{"full-disks", (*round).fillDisks, simulatedOnly | alone},
		{"old-copy", (*round).restoreCopy, newestLevel},
		{"different-blocks", (*round).damageDifferentBlocks, rigged | newestLevel},
		{"same-block", (*round).damageSameBlock, rigged | alone | newestLevel},
		{"calm", (*round).stayCalm, alone | onRequest},
	}
}

// stayCalm is no fault. With a high rate, it shows that load alone deposes no leader.
func (r *round) stayCalm() {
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
	if r.simulate {
		return
	}
	r.note("confirms paused for %v", pause)
	r.tally.Pauses[how] = append(r.tally.Pauses[how], pause)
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
			r.maroon(memnet.Silent, n)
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
