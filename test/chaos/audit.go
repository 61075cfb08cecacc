//go:build unix

package main

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

const (
	// drainPatience is how long the queues may yield nothing that is still owed.
	drainPatience = 15 * time.Second
	shownFindings = 5
)

// audit drains the queues and accounts for every message.
func (r *round) audit() {
	r.note("draining")
	for _, w := range r.workloads {
		if w.hoards {
			r.startConsumers(w)
		}
		for _, n := range r.members() {
			if w.rules.Stream {
				r.startClient(r.clientsRun, &client{name: w.name + " auditor", home: n, visit: w.readStream()})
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
	r.tally.Confirmed += confirmed
	r.tally.Delivered += len(h.Deliveries)
	counts := map[ledger.Kind]int{}
	for _, f := range findings {
		r.note("%s: %v", w.name, f)
		r.tally.Findings[f.Kind]++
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
