//go:build unix

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

// tally is the outcome of a round, or the sum of several. A simulated round hands it over as JSON.
type tally struct {
	Problems             []string
	Faults               map[string]int
	Pauses               map[string][]time.Duration
	Findings             map[ledger.Kind]int
	Confirmed, Delivered int
	Lasted               time.Duration
}

func newTally() *tally {
	return &tally{Faults: map[string]int{}, Pauses: map[string][]time.Duration{}, Findings: map[ledger.Kind]int{}}
}

func (t *tally) add(round *tally) {
	for name, count := range round.Faults {
		t.Faults[name] += count
	}
	for how, pauses := range round.Pauses {
		t.Pauses[how] = append(t.Pauses[how], pauses...)
	}
	for kind, count := range round.Findings {
		t.Findings[kind] += count
	}
	t.Confirmed, t.Delivered, t.Lasted = t.Confirmed+round.Confirmed, t.Delivered+round.Delivered, t.Lasted+round.Lasted
}

func (t *tally) faultCount() (total int) {
	for count := range maps.Values(t.Faults) {
		total += count
	}
	return total
}

func (t *tally) print() {
	fmt.Printf("%d faults in %v of the clusters' time: %v\n", t.faultCount(), t.Lasted.Round(time.Second), strings.TrimPrefix(fmt.Sprint(t.Faults), "map"))
	fmt.Printf("%d messages confirmed, %d deliveries, findings: %v\n", t.Confirmed, t.Delivered, strings.TrimPrefix(fmt.Sprint(t.Findings), "map"))
	for _, how := range slices.Sorted(maps.Keys(t.Pauses)) {
		pauses := slices.Sorted(slices.Values(t.Pauses[how]))
		fmt.Printf("pause in confirms after a %s: median %v, longest %v, of %d\n",
			how, pauses[len(pauses)/2].Round(time.Millisecond), pauses[len(pauses)-1].Round(time.Millisecond), len(pauses))
	}
}
