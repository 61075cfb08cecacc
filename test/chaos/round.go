//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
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
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/test/chaos/ledger"
)

const (
	// patience bounds every wait for the cluster. It tells stuck from slow.
	patience         = 45 * time.Second
	minPoll, maxPoll = 20 * time.Millisecond, 250 * time.Millisecond
)

// round is the life of one cluster: it is founded, harmed, drained and audited.
// One goroutine runs the schedule, and a failed step ends that goroutine.
type round struct {
	options
	dir     string
	tally   *tally
	journal *log.Logger

	// ctx ends the schedule, with what went wrong as its cause.
	ctx                       context.Context
	abort                     context.CancelCauseFunc
	publishersRun, clientsRun context.Context
	clients                   sync.WaitGroup

	platform platform
	http     *http.Client
	byName   sync.Map
	// stirred asks the publishers for traffic, and probed the probes.
	stirred, probed wake.Broadcast
	nodes           atomic.Pointer[[]*node]

	// These belong to the schedule.
	random      *rand.Rand
	everyNode   []*node
	workloads   []*workload
	lastStatus  admin.ClusterStatus
	lastStirred time.Time
	// released says that new nodes run the last release.
	released bool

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
	for began := time.Now(); ; r.sleep(min(minPoll+time.Since(began)/4, maxPoll)) {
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

// play runs a round in a directory of its own.
func play(ctx context.Context, o options, p plan, on platform, dir string) *tally {
	journal, err := os.Create(filepath.Join(dir, "journal.log"))
	if err != nil {
		return &tally{Problems: []string{err.Error()}}
	}
	defer func() { _ = journal.Close() }() // Nothing is buffered.
	r := &round{
		options: o, dir: dir, platform: on, tally: newTally(), journal: log.New(journal, "", log.Ltime|log.Lmicroseconds),
		random: rand.New(rand.NewPCG(p.seed, faultsDraw)), workloads: o.chooseWorkloads(p.seed), released: p.released,
		http: &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return on.dial(ctx, operatorHost, address)
		}}},
	}
	began := time.Now()
	r.run(ctx, p)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.Problems, r.tally.Lasted = r.problems, time.Since(began)
	return r.tally
}

func (r *round) run(ctx context.Context, p plan) {
	r.ctx, r.abort = context.WithCancelCause(ctx)
	var stopClients, stopPublishers context.CancelFunc
	r.clientsRun, stopClients = context.WithCancel(ctx)
	r.publishersRun, stopPublishers = context.WithCancel(r.clientsRun)

	var scheduler sync.WaitGroup
	scheduler.Go(func() {
		r.setUp(p.size)
		for _, f := range p.schedule {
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
	r.http.CloseIdleConnections()
	r.platform.Close()
	r.abort(nil)
}

func (r *round) setUp(size int) {
	r.found(size)
	r.declareProbes()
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
	if !r.simulate {
		fmt.Printf("  %s %s\n", began.Format(time.TimeOnly), f.name)
	}
	f.strike(r)
	r.recover()
	r.note("recovered after %v", time.Since(began))
	r.tally.Faults[f.name]++
	r.random = rest
}
