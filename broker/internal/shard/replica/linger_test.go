package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

func TestLingerThatOnlyHoldsClientsUpCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const commits, commit = 1000, 200 * time.Microsecond
		var l linger
		ready, began := wake.NewSignal(), time.Now()
		for i := range commits {
			for range 2 + i%2 { // Every other time, fewer come back than were answered.
				l.add()
			}
			for l.holds(ready) {
				<-ready
			}
			l.expect(l.take(), commit)
		}
		if waited := time.Since(began); waited == 0 || waited > commits*commit/5 {
			t.Errorf("%d commits of %v waited for %v", commits, commit, waited)
		}
	})
}
