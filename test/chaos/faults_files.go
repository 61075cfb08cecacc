//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

// restoreCopy puts back an old copy of a node's directory. Half of the time, it then forms a
// majority with a node that has missed the same messages, while the only one that has them is down.
func (r *round) restoreCopy() {
	three := r.pick(3, r.members())
	copied, absent, witness := three[0], three[1], three[2]
	copyDir, outvoted := copied.dir()+".copy", r.oneIn(2)
	// A restart here would give the copy away, by its count of starts.
	copied.freeze()
	r.sleep(minShortFault)
	r.note("copy the directory of %s", copied)
	_ = os.Remove(filepath.Join(copied.dir(), "admin.sock")) // A socket cannot be copied, and only a process has one.
	r.must(os.CopyFS(copyDir, os.DirFS(copied.dir())))
	r.recover()
	if outvoted {
		r.kill(absent)
	}
	r.stir()
	r.awaitConfirms(r.others(absent))
	r.hold()
	if outvoted {
		r.kill(copied, witness)
	}
	r.kill(copied)
	r.note("put the copy back")
	copied.destroyDirectory()
	r.must(os.Rename(copyDir, copied.dir()))
	for _, w := range r.workloads {
		if w.classic && w.home == copied {
			w.ledger.Rewind()
		}
	}
	if copied.start(); outvoted {
		absent.start()
		r.sleep(r.between(minLongFault, maxLongFault))
	}
}

// The queue whose files are damaged has enough messages that checkpoints have moved the first
// half out of the log, into several blocks.
const storedCount, storedBytes = 100, 16 << 10

// damageDifferentBlocks leaves a good copy of every message, so none may be lost.
func (r *round) damageDifferentBlocks() {
	w, members := r.store()
	victims := r.pick(2, members)
	r.kill(victims...)
	for i, n := range victims {
		n.damageBlock(w, i*storedCount/3+r.random.IntN(storedCount/10))
	}
	r.wantStored(w, nil)
}

// damageSameBlock leaves no copy of one message. Only those in its blocks may be lost, and not silently.
func (r *round) damageSameBlock() {
	w, members := r.store()
	r.kill(members...)
	var doomed []int
	id := r.random.IntN(storedCount / 3)
	for _, n := range members {
		doomed = append(doomed, n.damageBlock(w, id)...)
	}
	if lost := r.wantStored(w, doomed); lost > 0 {
		r.await("a node to report the loss from "+w.name, func() bool {
			return slices.ContainsFunc(members, func(n *node) bool {
				return slices.ContainsFunc(strings.Split(n.log(), "\n"), func(line string) bool {
					return strings.Contains(line, w.name) && strings.Contains(strings.ToLower(line), "damage")
				})
			})
		})
	}
}

// store fills a new queue, and returns the nodes that hold it.
func (r *round) store() (w *workload, members []*node) {
	w = &workload{name: fmt.Sprintf("stored-%08x", r.random.Uint32()), leastBytes: storedBytes}
	operator := r.anyBut()
	operator.once("filling "+w.name, func(v *visit) error {
		if _, err := v.QueueDelete(w.name, false, false, false); err != nil {
			return err
		} else if err := v.declare(quorum(w.name, nil)); err != nil {
			return err
		} else if err := v.Confirm(false); err != nil {
			return err
		}
		for id := range storedCount {
			confirm, err := v.PublishWithDeferredConfirm("", w.name, false, false, amqp.Publishing{Body: w.body(id)})
			if err != nil {
				return err
			} else if !confirm.Wait() {
				return errNacked
			}
		}
		return nil
	})
	r.sleep(3 * time.Second) // Every member has had its checkpoint by then.
	var queue struct{ Members []string }
	r.must(operator.request(http.MethodGet, "queues/%2F/"+w.name, nil, &queue))
	for _, name := range queue.Members {
		members = append(members, r.member(name))
	}
	return w, members
}

// wantStored starts the nodes, and empties and deletes the queue. It returns how many messages are missing.
func (r *round) wantStored(w *workload, mayBeLost []int) (lost int) {
	r.recover()
	arrived := map[int]bool{}
	r.anyBut().once("emptying "+w.name, func(v *visit) error {
		for !arrived[storedCount-1] {
			d, found, err := v.Get(w.name, false)
			if err != nil {
				return err
			} else if !found {
				return fmt.Errorf("the queue is empty after %d messages", len(arrived))
			}
			arrived[w.identifyBody(d.Body)] = true
		}
		return nil
	})
	if arrived[ledger.Unreadable] {
		r.complain("%s served a damaged message", w.name)
	}
	for id := range storedCount {
		if !arrived[id] {
			if lost++; !slices.Contains(mayBeLost, id) {
				r.complain("%s lost message %d, of which there was a good copy", w.name, id)
			}
		}
	}
	r.anyBut().once("deleting "+w.name, func(v *visit) error {
		_, err := v.QueueDelete(w.name, false, false, false)
		return err
	})
	r.recover()
	for _, n := range r.members() {
		n.damaged.Store(false)
	}
	return lost
}
