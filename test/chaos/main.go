//go:build unix

// Chaos is Warren's fault test and, with -sim, its simulator. It runs real nodes and clients,
// harms the nodes on a seeded schedule, and accounts for every message. See docs/testing.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

type options struct {
	seed                               uint64
	total, perRound, size, rate, procs int
	duration, maxPause                 time.Duration
	faultList, workloadList            string
	sabotage, logLevel                 string
	upgradeFrom                        string
	simulate, shipped, race, keepGoing bool
}

func parseOptions(arguments []string) (o options) {
	set := flag.NewFlagSet("chaos", flag.ExitOnError)
	set.BoolVar(&o.simulate, "sim", false, "run each cluster in one process, on simulated time")
	set.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "of the first round; each later round takes the next number")
	set.IntVar(&o.total, "faults", 200, "how many faults in all")
	set.IntVar(&o.perRound, "round", 0, "how many faults each cluster suffers before it is audited; 0 is as many as there are kinds")
	set.DurationVar(&o.duration, "duration", 0, "start no round after this long; 0 is no limit")
	set.IntVar(&o.size, "nodes", 0, "cluster size; 0 has the seed choose three or five, or with -sim also one")
	set.IntVar(&o.rate, "rate", 50, "messages a second from each publisher; with -sim, only around faults")
	set.IntVar(&o.procs, "parallel", runtime.NumCPU(), "how many rounds -sim runs at once")
	set.BoolVar(&o.keepGoing, "keep-going", false, "go on after a round has failed")
	set.StringVar(&o.faultList, "only", "", "use only these faults, with commas between")
	set.StringVar(&o.workloadList, "workloads", "", "use only these workloads, with commas between")
	set.DurationVar(&o.maxPause, "max-pause", 0, "fail if a leader's crash or freeze pauses confirms for longer; for a quiet machine")
	set.BoolVar(&o.shipped, "shipped", false, "run the unchanged binary on the real disk, without the faults that need more")
	set.BoolVar(&o.race, "race", false, "build the nodes with the race detector")
	set.StringVar(&o.sabotage, "sabotage", "", "leave out the fsync, classic-fsync or majority wait, and pass only if messages are found lost")
	set.StringVar(&o.upgradeFrom, "upgrade-from", "", "instead of faults, upgrade nodes that begin as this git `commit`")
	set.StringVar(&o.logLevel, "log-level", "info", "of the nodes: info or debug")
	_ = set.Parse(arguments) // It exits on an error.
	return o
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseOptions(os.Args[1:]))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func (o options) check() error {
	switch {
	case o.size < 0 || o.size == 2 || o.size == 1 && !o.simulate:
		return errors.New("-nodes must be at least 3, or with -sim, 1")
	case o.simulate && (o.shipped || o.upgradeFrom != "" || o.maxPause != 0):
		return errors.New("-shipped, -upgrade-from and -max-pause need processes: they exclude -sim")
	case o.upgradeFrom != "" && (o.shipped || o.sabotage != "" || o.faultList != "" || o.size != 0):
		return errors.New("-upgrade-from has its own nodes and schedule: it excludes -shipped, -sabotage, -only and -nodes")
	case o.total < 1 || o.perRound < 0 || o.procs < 1:
		return errors.New("-faults and -parallel must be at least 1, and -round at least 0")
	case o.workloadList != "" && len(o.chooseWorkloads(0)) != strings.Count(o.workloadList, ",")+1:
		return fmt.Errorf("-workloads: %q names one that does not exist", o.workloadList)
	}
	return nil
}

// campaign is all the rounds of one run.
type campaign struct {
	options
	dir    string
	builds builds

	mu       sync.Mutex
	sum      *tally
	failures []error
	over     bool
}

func run(ctx context.Context, o options) error {
	deck, err := o.deck()
	if err = errors.Join(err, o.check()); err != nil {
		return err
	}
	c := &campaign{options: o, sum: newTally()}
	if c.dir, err = os.MkdirTemp(scratchParent(o.simulate), "warren-chaos-"); err != nil {
		return err
	}
	binaries, err := os.MkdirTemp("", "warren-chaos-builds-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	if c.builds, err = buildAll(ctx, o, binaries); err != nil {
		return errors.Join(err, os.RemoveAll(c.dir))
	}
	c.playAll(ctx, deck)
	c.sum.print()
	switch {
	case len(c.failures) > 0:
		return errors.Join(c.failures...)
	case o.sabotage != "" && c.sum.Findings[ledger.Lost] == 0:
		err = fmt.Errorf("no message was found lost with -sabotage %s", o.sabotage)
	case o.sabotage != "":
		fmt.Printf("With -sabotage %s, the test finds lost messages, as it should.\n", o.sabotage)
	}
	return errors.Join(err, ctx.Err(), os.RemoveAll(c.dir))
}

func (c *campaign) playAll(ctx context.Context, deck []fault) {
	slots := make(chan struct{}, 1)
	if c.simulate {
		slots = make(chan struct{}, c.procs)
	}
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for p := range c.plans(deck) {
		if slots <- struct{}{}; c.isOver() || ctx.Err() != nil {
			return
		}
		rounds.Go(func() {
			c.playOne(ctx, p)
			<-slots
		})
	}
}

func (c *campaign) isOver() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.over
}

func (c *campaign) playOne(ctx context.Context, p plan) {
	dir, began := filepath.Join(c.dir, fmt.Sprint(p.seed)), time.Now()
	var outcome *tally
	if err := os.Mkdir(dir, 0o700); err != nil {
		outcome = &tally{Problems: []string{err.Error()}}
	} else if c.simulate {
		if outcome = c.playInWorker(ctx, p, dir); ctx.Err() != nil {
			return // The worker was killed, which is no finding.
		}
	} else {
		outcome = play(ctx, c.options, p, newProcesses(c.builds), dir)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sum.add(outcome)
	fmt.Printf("seed %d, %d nodes: %d faults in %v\n", p.seed, p.size, outcome.faultCount(), time.Since(began).Round(time.Second/10))
	for _, problem := range outcome.Problems {
		fmt.Println("  FAILED:", problem)
	}
	if len(outcome.Problems) > 0 && c.sabotage == "" {
		c.failures = append(c.failures, fmt.Errorf("failed with %s; logs and data are in %s", p.flags(), dir))
		c.over = !c.keepGoing
		return
	}
	c.over = c.over || outcome.Findings[ledger.Lost] > 0
	_ = os.RemoveAll(dir) // The end of the run tries again.
}

// flags returns what repeats the round, after the flags of the run.
func (p plan) flags() string {
	return fmt.Sprintf("-seed %d -nodes %d -faults %d -round %[3]d", p.seed, p.size, len(p.schedule))
}
