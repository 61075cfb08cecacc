//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/internal/disk"
)

// Only a test can have a bubble, so a simulated round is played by this package's test binary,
// in a process of its own. That also keeps one round's panic or hang from the others.
const (
	workerDirVariable = "CHAOS_ROUND_DIR"
	outcomeName       = "outcome.json"
	outputName        = "output.log"
)

var crashLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)

func (c *campaign) playInWorker(ctx context.Context, p plan, dir string) *tally {
	arguments := append([]string{"-test.run=^TestSimulatedRounds$", "-test.timeout=0", "--"}, os.Args[1:]...)
	cmd := exec.CommandContext(ctx, c.builds.current, append(arguments, strings.Fields(p.flags())...)...)
	// A bubble's goroutines mostly take turns, so further processors would only spin.
	cmd.Env = append([]string{"GOMAXPROCS=1", "GOGC=400", workerDirVariable + "=" + dir}, os.Environ()...)
	output, failure := cmd.CombinedOutput()
	outcome := newTally()
	encoded, err := os.ReadFile(filepath.Join(dir, outcomeName))
	if err == nil {
		err = json.Unmarshal(encoded, outcome)
	}
	if crash := crashLine.Find(output); crash != nil {
		outcome.Problems = append(outcome.Problems, fmt.Sprintf("%.300s; see %s", crash, outputName))
	}
	if err = errors.Join(failure, err, os.WriteFile(filepath.Join(dir, outputName), output, 0o600)); err != nil && len(outcome.Problems) == 0 {
		outcome.Problems = []string{err.Error()}
	}
	return outcome
}

// scratchParent returns where data directories go, or "" for the usual place. A simulation
// prefers memory, because bbolt's fsyncs are real.
func scratchParent(simulated bool) string {
	const memory, needed = "/dev/shm", 2 << 30
	if free, err := (disk.OS{}).FreeSpace(memory); simulated && os.Getenv("TMPDIR") == "" && err == nil && free > needed {
		return memory
	}
	return ""
}
