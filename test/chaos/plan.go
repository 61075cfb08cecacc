//go:build unix

package main

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Each choice that follows from a round's seed has a stream of numbers of its own.
const (
	faultsDraw = iota
	orderDraw
	workloadsDraw
	storageDraw
)

// simulatedWorkloads is how many workloads a simulated round draws, beside the backlog.
const simulatedWorkloads = 4

// plan is what one round does.
type plan struct {
	seed     uint64
	size     int
	schedule []fault
	// released says that the nodes begin as the last release.
	released bool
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
	deck := slices.DeleteFunc(faults(), func(f fault) bool {
		return f.has(rigged) && o.shipped || f.has(simulatedOnly) && !o.simulate || f.has(onRequest) && list == ""
	})
	if list == "" {
		return deck, nil
	}
	var chosen []fault
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(deck, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-only: no fault %q can be done here", name)
		}
		chosen = append(chosen, deck[i])
	}
	if o.size == 1 && len(forLoneNode(chosen)) < len(chosen) {
		return nil, fmt.Errorf("-only: one of %q needs a cluster", list)
	}
	return chosen, nil
}

func forLoneNode(deck []fault) []fault {
	return slices.DeleteFunc(slices.Clone(deck), func(f fault) bool { return !f.has(alone) })
}

// plans yields rounds until the faults or the time are used up.
func (o options) plans(deck []fault) iter.Seq[plan] {
	if o.upgradeFrom != "" {
		return slices.Values([]plan{{o.seed, 3, upgradeOfThree(), true}, {o.seed + 1, 1, upgradeOfOne(), true}})
	}
	return func(yield func(plan) bool) {
		began, left := time.Now(), o.total
		for seed := o.seed; left > 0 && (o.duration == 0 || time.Since(began) < o.duration); seed++ {
			p := o.plan(deck, seed, min(left, cmp.Or(o.perRound, len(deck))))
			if left -= len(p.schedule); !yield(p) {
				return
			}
		}
	}
}

// plan deals count faults from the deck. A smaller count gives the beginning of the same schedule.
func (o options) plan(deck []fault, seed uint64, count int) plan {
	p := plan{seed: seed, size: 3 + 2*int(seed%2)}
	if o.simulate {
		p.size = []int{3, 3, 5, 3, 1}[seed%5]
		p.released = seed%3 == 0 && o.faultList == "" && o.sabotage == ""
	}
	if p.size == 1 && len(forLoneNode(deck)) == 0 {
		p.size = 3
	}
	if p.size = cmp.Or(o.size, p.size); p.size == 1 {
		deck = forLoneNode(deck)
	}
	random := rand.New(rand.NewPCG(seed, orderDraw))
	if p.released {
		p.schedule = mixedReleases(deck, random, p.size)
	}
	for len(p.schedule) < count {
		for _, i := range random.Perm(len(deck)) {
			p.schedule = append(p.schedule, deck[i])
		}
	}
	p.schedule = p.schedule[:count]
	return p
}

// chooseWorkloads keeps those in the list with commas. Without one, processes get them all,
// and each simulated round a few.
func (o options) chooseWorkloads(seed uint64) []*workload {
	all := workloads()
	if o.workloadList != "" {
		return slices.DeleteFunc(all, func(w *workload) bool { return !slices.Contains(strings.Split(o.workloadList, ","), w.name) })
	} else if !o.simulate {
		return all
	}
	// The backlog comes first, and then the plain quorum and classic queues that sabotage needs.
	if rest := all[1:]; o.sabotage == "" {
		rand.New(rand.NewPCG(seed, workloadsDraw)).Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	}
	return all[:1+simulatedWorkloads]
}
