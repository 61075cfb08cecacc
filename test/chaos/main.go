//go:build unix

// Chaos is Warren's fault test. It runs real nodes and clients, harms the nodes
// on a seeded schedule, and accounts for every message. See docs/testing.md.
package main

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

type options struct {
	seed                        uint64
	total, perRound, size, rate int
	duration, maxPause          time.Duration
	faultList, workloadList     string
	sabotage, logLevel          string
	upgradeFrom                 string
	shipped, race               bool
}

// tally sums up the rounds.
type tally struct {
	faults               map[string]int
	pauses               map[string][]time.Duration
	findings             map[ledger.Kind]int
	confirmed, delivered int
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "of the first round; each later round takes the next number")
	flag.IntVar(&o.total, "faults", 200, "how many faults in all")
	flag.IntVar(&o.perRound, "round", len(faults()), "how many faults each cluster suffers before it is audited")
	flag.DurationVar(&o.duration, "duration", 0, "start no fault after this long; 0 is no limit")
	flag.IntVar(&o.size, "nodes", 0, "cluster size; 0 is three for an even seed and five for an odd one")
	flag.IntVar(&o.rate, "rate", 50, "messages a second from each publisher")
	flag.StringVar(&o.faultList, "only", "", "use only these faults, with commas between")
	flag.StringVar(&o.workloadList, "workloads", "", "use only these workloads, with commas between")
	flag.DurationVar(&o.maxPause, "max-pause", 0, "fail if a leader's crash or freeze pauses confirms for longer; for a quiet machine")
	flag.BoolVar(&o.shipped, "shipped", false, "run the unchanged binary on the real disk, without the faults that need more")
	flag.BoolVar(&o.race, "race", false, "build the nodes with the race detector")
	flag.StringVar(&o.sabotage, "sabotage", "", "leave out the fsync, classic-fsync or majority wait, and pass only if messages are found lost")
	flag.StringVar(&o.upgradeFrom, "upgrade-from", "", "instead of faults, upgrade nodes that begin as this git `commit`")
	flag.StringVar(&o.logLevel, "log-level", "info", "of the nodes: info or debug")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// deck returns the faults that the options allow.
func (o options) deck() ([]fault, error) {
	list := o.faultList
	if o.sabotage != "" {
		s, known := sabotages()[o.sabotage]
		if !known {
			return nil, fmt.Errorf("-sabotage is fsync, classic-fsync or majority, not %q", o.sabotage)
		}
		list = cmp.Or(list, s.faults)
	}
	deck := slices.DeleteFunc(faults(), func(f fault) bool { return f.rigged && o.shipped })
	if list == "" {
		return deck, nil
	}
	var chosen []fault
	deck = append(deck, calm())
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(deck, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-only: no fault %q can be done here", name)
		}
		chosen = append(chosen, deck[i])
	}
	return chosen, nil
}

func (o options) check() error {
	switch {
	case o.size != 0 && o.size < 3:
		return errors.New("-nodes must be at least 3")
	case o.upgradeFrom != "" && (o.shipped || o.sabotage != "" || o.faultList != "" || o.size != 0):
		return errors.New("-upgrade-from has its own nodes and schedule: it excludes -shipped, -sabotage, -only and -nodes")
	case o.total < 1 || o.perRound < 1:
		return errors.New("-faults and -round must be at least 1")
	case o.workloadList != "" && len(chooseWorkloads(o.workloadList)) != strings.Count(o.workloadList, ",")+1:
		return fmt.Errorf("-workloads: %q names one that does not exist", o.workloadList)
	}
	return nil
}

// plan is what one round does.
type plan struct {
	seed     uint64
	size     int
	schedule iter.Seq[fault]
}

// faultPlans yields rounds until the faults or the time are used up.
func (o options) faultPlans(deck []fault) iter.Seq[plan] {
	return func(yield func(plan) bool) {
		began, left := time.Now(), o.total
		more := func() bool { return left > 0 && (o.duration == 0 || time.Since(began) < o.duration) }
		for seed := o.seed; more(); seed++ {
			order := rand.New(rand.NewPCG(seed, 1)).Perm(len(deck))
			schedule := func(yield func(fault) bool) {
				for i := 0; i < o.perRound && more(); i++ {
					if left--; !yield(deck[order[i%len(deck)]]) {
						return
					}
				}
			}
			if !yield(plan{seed, cmp.Or(o.size, 3+2*int(seed%2)), schedule}) {
				return
			}
		}
	}
}

func run(ctx context.Context, o options) error {
	deck, err := o.deck()
	if err = errors.Join(err, o.check()); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "warren-chaos-")
	if err != nil {
		return err
	}
	built, err := buildAll(ctx, o, dir)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	t := &tally{faults: map[string]int{}, pauses: map[string][]time.Duration{}, findings: map[ledger.Kind]int{}}
	defer t.print()
	plans := o.faultPlans(deck)
	if o.upgradeFrom != "" {
		plans = slices.Values([]plan{{o.seed, 3, slices.Values(upgradeOfThree())}, {o.seed + 1, 1, slices.Values(upgradeOfOne())}})
	}
	for p := range plans {
		r := &round{
			options: o, builds: built, dir: filepath.Join(dir, fmt.Sprint(p.seed)), secret: cryptorand.Text(),
			tally: t, random: rand.New(rand.NewPCG(p.seed, 0)),
		}
		fmt.Printf("seed %d, %d nodes\n", p.seed, p.size)
		problems, err := r.play(ctx, p.size, p.schedule)
		for _, problem := range problems {
			fmt.Println("  FAILED:", problem)
		}
		switch {
		case err != nil:
			return err
		case o.sabotage != "" && t.findings[ledger.Lost] > 0:
			fmt.Printf("With -sabotage %s, the test finds lost messages, as it should.\n", o.sabotage)
			return os.RemoveAll(dir)
		case len(problems) > 0 && o.sabotage == "" || ctx.Err() != nil:
			return fmt.Errorf("failed with -seed %d -nodes %d; logs and data are in %s", p.seed, p.size, r.dir)
		}
		if err := os.RemoveAll(r.dir); err != nil {
			return err
		}
	}
	if o.sabotage != "" {
		err = fmt.Errorf("no message was found lost with -sabotage %s", o.sabotage)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func (t *tally) print() {
	total := 0
	for count := range maps.Values(t.faults) {
		total += count
	}
	fmt.Printf("%d faults: %v\n", total, strings.TrimPrefix(fmt.Sprint(t.faults), "map"))
	fmt.Printf("%d messages confirmed, %d deliveries, findings: %v\n", t.confirmed, t.delivered, strings.TrimPrefix(fmt.Sprint(t.findings), "map"))
	for _, how := range slices.Sorted(maps.Keys(t.pauses)) {
		pauses := slices.Sorted(slices.Values(t.pauses[how]))
		fmt.Printf("pause in confirms after a %s: median %v, longest %v, of %d\n",
			how, pauses[len(pauses)/2].Round(time.Millisecond), pauses[len(pauses)-1].Round(time.Millisecond), len(pauses))
	}
}
