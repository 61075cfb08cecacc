//go:build unix

package main

import (
	"fmt"
	"time"
)

// awaitConfirms waits until each of the nodes has every shard confirm a new message.
func (r *round) awaitConfirms(nodes []*node) {
	now := time.Now()
	r.sleep(time.Microsecond) // A simulated clock would give the next probe the same time.
	r.probed.Raise()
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

func (r *round) reviveAll() {
	for _, n := range r.members() {
		n.cutOff.Store(nil)
	}
	r.note("heal")
	r.platform.Heal()
	for _, n := range r.pick(len(r.members()), r.members()) {
		n.revive()
	}
}

// recover undoes all harm, and waits until every workload moves again.
func (r *round) recover() {
	r.reviveAll()
	r.awaitWhole()
	r.awaitConfirms(r.members())
	r.awaitProgress(func(*workload) bool { return true })
	r.awaitWhole()
}

// awaitProgress waits until each of the chosen workloads has a new confirm and a new ack.
func (r *round) awaitProgress(chosen func(*workload) bool) {
	confirmed, acked := make([]int, len(r.workloads)), make([]int, len(r.workloads))
	for i, w := range r.workloads {
		confirmed[i], acked[i] = w.ledger.Progress()
	}
	r.stirred.Raise()
	for i, w := range r.workloads {
		r.retry(w.name+" to move", func() error {
			if c, a := w.ledger.Progress(); chosen(w) && (c == confirmed[i] || a == acked[i] && !w.hoards) {
				return fmt.Errorf("%d new confirms and %d new acks", c-confirmed[i], a-acked[i])
			}
			return nil
		})
	}
}
