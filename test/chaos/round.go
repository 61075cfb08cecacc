//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/test/chaos/ledger"
	"github.com/warrenmq/warren/test/chaos/network"
)

const (
	// patience bounds every wait for the cluster. It tells stuck from slow.
	patience     = 45 * time.Second
	pollInterval = 50 * time.Millisecond
	// drainPatience is how long the queues may yield nothing that is still owed.
	drainPatience = 15 * time.Second
	shownFindings = 5
)

// round is the life of one cluster: it is founded, harmed, drained and audited.
// One goroutine runs the schedule, and a failed step ends that goroutine.
type round struct {
	options
	builds      builds
	dir, secret string
	tally       *tally
	journal     *log.Logger

	// ctx ends the schedule, with what went wrong as its cause.
	ctx                       context.Context
	abort                     context.CancelCauseFunc
	publishersRun, clientsRun context.Context
	clients                   sync.WaitGroup

	network *network.Network
	nodes   atomic.Pointer[[]*node]

	// These belong to the schedule.
	random     *rand.Rand
	everyNode  []*node
	workloads  []*workload
	lastStatus admin.ClusterStatus

	mu           sync.Mutex
	disturbances []disturbance
	problems     []string
}

// note writes to the journal, which is kept with the nodes' logs after a failure.
func (r *round) note(format string, args ...any) { r.journal.Printf(format, args...) }

// complain fails the round, which goes on.
func (r *round) complain(format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.problems, problem) {
		r.problems = append(r.problems, problem)
		r.note("PROBLEM: %s", problem)
	}
}

func (r *round) failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.problems) > 0
}

func (r *round) disturbancesSince(t time.Time) []disturbance {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, _ := slices.BinarySearchFunc(r.disturbances, t, func(d disturbance, t time.Time) int { return d.at.Compare(t) })
	return r.disturbances[first:]
}

// must ends the schedule if there is an error, or if the round has been aborted.
func (r *round) must(err error) {
	if err != nil {
		r.abort(err)
	}
	if r.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (r *round) sleep(d time.Duration) {
	clock.Sleep(r.ctx, d)
	r.must(nil)
}

func (r *round) retry(what string, try func() error) {
	for began := time.Now(); ; r.sleep(pollInterval) {
		err := try()
		if err == nil {
			return
		} else if time.Since(began) > patience {
			r.must(fmt.Errorf("waited %v for %s: %w", patience, what, err))
		}
	}
}

func (r *round) await(what string, done func() bool) {
	r.retry(what, func() error {
		if !done() {
			return os.ErrDeadlineExceeded
		}
		return nil
	})
}

// play runs a round, and returns what went wrong in it.
func (r *round) play(ctx context.Context, size int, schedule func(yield func(fault) bool)) ([]string, error) {
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return nil, err
	}
	journal, err := os.Create(filepath.Join(r.dir, "journal.log"))
	if err != nil {
		return nil, err
	}
	r.journal, r.network = log.New(journal, "", log.Ltime|log.Lmicroseconds), network.New()
	r.ctx, r.abort = context.WithCancelCause(ctx)
	var stopClients, stopPublishers context.CancelFunc
	r.clientsRun, stopClients = context.WithCancel(ctx)
	r.publishersRun, stopPublishers = context.WithCancel(r.clientsRun)

	var scheduler sync.WaitGroup
	scheduler.Go(func() {
		r.setUp(size)
		for f := range schedule {
			r.inflict(f)
			if r.failed() && r.sabotage == "" {
				break
			}
		}
		stopPublishers()
		r.audit()
	})
	scheduler.Wait()
	stopPublishers()
	stopClients()
	if cause := context.Cause(r.ctx); cause != nil {
		r.complain("%v", cause)
	}
	if r.failed() {
		_ = r.end("dump the stacks of", syscall.SIGQUIT, r.everyNode...)
	}
	r.kill(r.everyNode...)
	r.clients.Wait()
	r.network.Close()
	r.abort(nil)
	return r.problems, journal.Close()
}

func (r *round) setUp(size int) {
	r.found(size)
	r.declareProbes()
	r.workloads = chooseWorkloads(r.workloadList)
	for i, w := range r.workloads {
		w.ledger = ledger.New(w.rules)
		w.declareOn(r.members()[i%size])
	}
	r.note("the ledgers' times count from about now")
	for _, w := range r.workloads {
		r.startClients(w)
	}
	for _, n := range r.members() {
		n.startProbe()
	}
	r.recover()
}

func (r *round) inflict(f fault) {
	// Each fault draws from its own source, so that what one finds does not shift the next.
	rest := r.random
	r.random = rand.New(rand.NewPCG(rest.Uint64(), 0))
	r.sleep(r.between(100*time.Millisecond, 700*time.Millisecond))
	began := time.Now()
	r.note("FAULT %s", f.name)
	fmt.Printf("  %s %s\n", began.Format(time.TimeOnly), f.name)
	f.strike(r)
	r.recover()
	r.note("recovered after %v", time.Since(began))
	r.tally.faults[f.name]++
	r.random = rest
}

// audit drains the queues and accounts for every message.
func (r *round) audit() {
	r.note("draining")
	for _, w := range r.workloads {
		for _, n := range r.members() {
			if w.rules.Stream {
				r.run(r.clientsRun, &client{name: w.name + " auditor", home: n, visit: w.readStream()})
			}
		}
	}
	// What was never confirmed may still be on its way, and may be a second copy.
	r.sleep(2 * time.Second)
	delivered, progressed := make([]int, len(r.workloads)), time.Now()
	for pending := slices.Clone(r.workloads); slices.ContainsFunc(pending, func(w *workload) bool { return w != nil }); {
		r.sleep(200 * time.Millisecond)
		for i, w := range pending {
			if w == nil {
				continue
			}
			history := w.ledger.History()
			findings := ledger.Check(w.rules, history)
			owed := slices.ContainsFunc(findings, func(f ledger.Finding) bool { return f.Kind == ledger.Lost })
			if count := len(history.Deliveries); count != delivered[i] {
				delivered[i], progressed = count, time.Now()
			}
			if !owed || time.Since(progressed) > drainPatience {
				pending[i] = nil
				r.account(w, history, findings)
			}
		}
	}
}

func (r *round) account(w *workload, h ledger.History, findings []ledger.Finding) {
	confirmed, _ := w.ledger.Progress()
	r.tally.confirmed += confirmed
	r.tally.delivered += len(h.Deliveries)
	counts := map[ledger.Kind]int{}
	for _, f := range findings {
		r.note("%s: %v", w.name, f)
		r.tally.findings[f.Kind]++
		if counts[f.Kind]++; counts[f.Kind] <= shownFindings {
			r.complain("%s: %v", w.name, f)
		}
	}
	for kind, count := range counts {
		if count > shownFindings {
			r.complain("%s: %s: %d more of %d confirmed", w.name, kind, count-shownFindings, confirmed)
		}
	}
}
