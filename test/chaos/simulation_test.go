//go:build unix

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// shortRun has rounds on one, three and five nodes, with and without mixed releases.
const shortRun = "-sim -seed 1 -faults 60 -round 15"

// TestSimulatedRounds plays the short run or, as a worker of -sim, the one round that it is given.
func TestSimulatedRounds(t *testing.T) {
	arguments, workerDir := strings.Fields(shortRun), os.Getenv(workerDirVariable)
	if workerDir != "" {
		arguments = flag.Args()
	}
	o := parseOptions(arguments)
	deck, err := o.deck()
	brokertest.Must(t, err)
	for p := range o.plans(deck) {
		t.Run(fmt.Sprint("seed=", p.seed), func(t *testing.T) {
			t.Parallel()
			dir := workerDir
			if dir == "" {
				dir = keptOnFailure(t)
			}
			bubble.Within(t, time.Duration(len(p.schedule)+5)*time.Minute, func(t *testing.T) {
				outcome := play(t.Context(), o, p, newSimulation(p.seed), dir)
				encoded, err := json.Marshal(outcome)
				brokertest.Must(t, err)
				brokertest.Must(t, os.WriteFile(filepath.Join(dir, outcomeName), encoded, 0o600))
				if len(outcome.Problems) > 0 {
					t.Errorf("make sim ARGS='%s' found, with logs in %s:\n%s", p.flags(), dir, strings.Join(outcome.Problems, "\n"))
				} else if outcome.faultCount() != len(p.schedule) || outcome.Confirmed == 0 {
					t.Errorf("the round ended early: %+v", outcome)
				}
			})
		})
	}
}

func keptOnFailure(t *testing.T) string {
	dir, err := os.MkdirTemp(scratchParent(true), "warren-chaos-") //nolint:usetesting // It must outlive a test that fails.
	brokertest.Must(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			brokertest.Must(t, os.RemoveAll(dir))
		}
	})
	return dir
}
