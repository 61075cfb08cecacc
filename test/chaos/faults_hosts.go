//go:build unix

package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/test/chaos/rig"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/memnet"
)

// cutClients spoils the link between one node and the clients, in one direction or both.
func (r *round) cutClients() {
	victim := r.anyBut()
	r.outlast(victim, func() {
		r.stir()
		ways := [][2]memnet.Condition{
			{memnet.Silent, memnet.Silent}, {memnet.Silent, memnet.Healthy}, {memnet.Healthy, memnet.Silent}, {memnet.Refused, memnet.Healthy},
		}
		way := ways[r.random.IntN(len(ways))]
		r.note("the clients' link to %s is %v, and back %v", victim, way[0], way[1])
		r.platform.Set(clientsHost, victim.name, way[0])
		r.platform.Set(victim.name, clientsHost, way[1])
		if r.hold() {
			r.sleep(2 * heartbeat) // Both sides give up.
		}
	})
}

// skewClock sets one node's clock wrong and then right, each time while it runs or while it is
// down. The audit finds what expired or fell due early. A node on its own has no way to know
// better, so its clock is only set back, and while it runs.
func (r *round) skewClock() {
	victim, lone := r.leader(), len(r.members()) == 1
	skews := []time.Duration{-24 * time.Hour, -time.Minute, time.Minute, 24 * time.Hour}
	if lone {
		skews = skews[:2]
	}
	for _, skew := range []time.Duration{skews[r.random.IntN(len(skews))], 0} {
		if r.stir(); !lone && r.oneIn(2) {
			r.kill(victim)
		}
		victim.setSkew(skew)
		r.reviveAll()
		r.awaitWhole()
		if !lone && skew != 0 {
			victim.order(http.MethodPost, "cluster/rebalance", nil) // After a restart, it should lead again.
		}
		r.hold()
		r.awaitProgress(func(w *workload) bool { return !lone || !w.dated })
	}
}

// fillDisks leaves one, several or all nodes little room or none. Some are restarted like that.
func (r *round) fillDisks() {
	victims := r.pick(1+r.random.IntN(len(r.members())), r.members())
	// Where a file system copies on write, even a write in place needs room.
	copyOnWrite := r.oneIn(3)
	r.stir()
	for _, n := range victims {
		room := int64(r.random.IntN(2) * r.random.IntN(1<<20))
		r.note("the disk of %s has %d bytes free; copy on write: %t", n, room, copyOnWrite)
		if n.setRoom(&room); copyOnWrite {
			n.disk.Inject(failGuards)
		}
	}
	if r.oneIn(2) {
		r.anyBut().once("flooding", flood)
	}
	if r.hold(); !copyOnWrite && r.oneIn(2) {
		r.kill(victims[0])
		victims[0].start()
		r.hold()
	}
	for _, n := range victims {
		n.setRoom(nil)
		rig.SlowSyncs(n.disk)
	}
}

// flood sends every shard far more than its memory holds, before an alarm can stop it.
func flood(v *visit) error {
	for range 10 {
		if err := v.Publish(probeExchange, "", false, false, amqp.Publishing{Body: make([]byte, 600<<10)}); err != nil {
			return err
		}
	}
	return nil
}

// failGuards fails bbolt's transactions, which the disk does not see as writes.
func failGuards(op crashdisk.Op, _ string) error {
	if op == crashdisk.OpGuard {
		return syscall.ENOSPC
	}
	return nil
}

// mixedReleases begins the schedule of a round whose nodes start as the last release: they are
// upgraded and rolled back between other faults, and in the end all are upgraded.
func mixedReleases(deck []fault, random *rand.Rand, size int) (schedule []fault) {
	const faultsWhileMixed = 8
	deck = slices.DeleteFunc(slices.Clone(deck), func(f fault) bool { return f.has(newestLevel) })
	for i, pick := range random.Perm(len(deck))[:min(len(deck), faultsWhileMixed)] {
		if i%2 == 0 && size > 1 {
			schedule = append(schedule, fault{name: "change-release", strike: (*round).changeRelease})
		}
		schedule = append(schedule, deck[pick])
	}
	return append(schedule, fault{name: "finish-upgrade", strike: (*round).finishUpgrade})
}

func (r *round) behind() []*node {
	return slices.DeleteFunc(r.others(), func(n *node) bool { return !n.released })
}

// changeRelease upgrades a node or rolls one back. It keeps one behind, so that the way back stays open.
func (r *round) changeRelease() {
	behind := r.behind()
	n := r.anyBut(r.pick(1, behind)...)
	r.switchBuild(n, r.anyEnd(), !n.released)
	if status, err := n.status(); err == nil && status.FeatureLevel != feature.First {
		r.complain("the feature level has risen without %v", r.behind())
	}
}

// finishUpgrade may crash a node just as the level rises.
func (r *round) finishUpgrade() {
	r.released = false
	for _, n := range r.behind() {
		r.awaitWhole()
		r.anyEnd()(n)
		n.released = false
		n.start()
	}
	r.meddle(nil)
	r.awaitWhole()
	r.wantLevel(feature.Newest)
}

func (r *round) anyEnd() func(*node) {
	return []func(*node){(*node).stop, func(n *node) { r.kill(n) }, func(n *node) { r.cutPower(n) }}[r.random.IntN(3)]
}
