//go:build unix

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// excuseClassicQueues lets the messages go that only a destroyed disk held. If
// the node is gone for good, its queues are declared again elsewhere.
func (r *round) excuseClassicQueues(lost *node) {
	for _, w := range r.workloads {
		if !w.classic || w.home != lost {
			continue
		}
		if lost.removed.Load() {
			w.declareOn(r.anyBut())
		}
		w.ledger.Excuse()
	}
}

// meddle sometimes crashes another node while the cluster is mending itself.
func (r *round) meddle(except *node) {
	victim, delay := r.anyBut(except), r.between(0, time.Second)
	if !r.oneIn(2) {
		return
	}
	r.sleep(delay)
	if r.shipped {
		r.kill(victim)
	} else {
		r.cutPower(victim)
	}
	r.sleep(r.between(0, 2*time.Second))
	victim.start()
}

func (r *round) wipe() {
	victim := r.leader()
	r.kill(victim)
	r.note("wipe %s", victim)
	victim.destroyDirectory()
	r.excuseClassicQueues(victim)
	r.hold()
	victim.start()
	r.meddle(victim)
}

// damage overwrites the start of one file of a Raft group's log or snapshot.
func (r *round) damage() {
	victim := r.anyBut()
	r.kill(victim)
	files, err := filepath.Glob(filepath.Join(victim.dir(), "raft", "shard-*", "*", "*"))
	r.must(err)
	path := filepath.Join(victim.dir(), "raft", "topology", "log.db")
	if choice := r.random.Uint64(); len(files) > 0 && !r.oneIn(3) {
		path = files[choice%uint64(len(files))]
	}
	r.note("damage %s", path)
	victim.damaged.Store(true)
	victim.disk = nil
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteAt([]byte("overwritten"), 16)
	r.must(err)
	r.must(file.Close())
	r.recover()
	victim.damaged.Store(false)
}

func (r *round) rollingRestart() {
	for _, n := range r.pick(len(r.members()), r.members()) {
		r.notePause("clean restart", r.spare(n, func() {
			n.stop()
			n.start()
			r.awaitWhole()
			r.awaitConfirms(r.members())
		}))
	}
}

func (r *round) drainAndRebalance() {
	victim := r.leader()
	operator := r.anyBut(victim)
	r.notePause("drain", r.spare(victim, func() {
		operator.order(http.MethodPut, "cluster/nodes/"+victim.name+"/drained", nil)
		r.sleep(r.between(time.Second, 2*time.Second))
		operator.order(http.MethodDelete, "cluster/nodes/"+victim.name+"/drained", nil)
		operator.order(http.MethodPost, "cluster/rebalance", nil)
		r.sleep(time.Second)
	}))
}

// add admits a new node through an operator's node, and starts it.
func (r *round) add(operator *node) *node {
	n := r.newNode()
	n.peers = append(r.others(), n)
	operator.order(http.MethodPut, "cluster/nodes/"+n.name, map[string]string{"address": n.proxy})
	r.setMembers(append(r.others(), n))
	n.start()
	n.startProbe()
	return n
}

// remove takes a node out, with its classic queues, and waits until it is forgotten.
func (r *round) remove(victim *node) {
	victim.removed.Store(true)
	r.anyBut(victim).order(http.MethodDelete, "cluster/nodes/"+victim.name+"?force=true", nil)
	r.setMembers(r.others(victim))
	r.meddle(nil)
	r.awaitWhole()
	r.kill(victim)
	r.excuseClassicQueues(victim)
}

func (r *round) replaceDead() {
	victim := r.leader()
	r.kill(victim)
	r.awaitConfirms(r.others(victim))
	replacement := r.add(r.anyBut(victim))
	r.await(replacement.name+" to serve", replacement.serving)
	r.remove(victim)
}

func (r *round) growAndShrink() {
	operator := r.anyBut()
	newcomer := r.add(operator)
	r.meddle(newcomer)
	r.awaitWhole()
	operator.order(http.MethodPost, "cluster/rebalance", nil)
	r.sleep(r.between(0, time.Second))
	r.remove(r.anyBut())
}
