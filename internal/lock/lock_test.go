package lock_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/lock"
)

func TestSimulatedTimePassesWhileOthersWaitForTheHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu lock.Mutex
		var holders sync.WaitGroup
		began := time.Now()
		for range 50 {
			holders.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				if mu.TryLock() {
					t.Error("a held mutex was taken")
				}
				time.Sleep(time.Second)
			})
		}
		holders.Wait()
		if took := time.Since(began); took != 50*time.Second || !mu.TryLock() {
			t.Fatalf("50 holders of a second each took %v, or left the mutex locked", took)
		}
	})
}

func TestEveryCallerGetsTheResultOfTheOneRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		get := lock.OnceValue(func() int {
			time.Sleep(time.Second)
			runs++
			return runs
		})
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if got := get(); got != 1 {
					t.Errorf("got the result of run %d", got)
				}
			})
		}
		callers.Wait()
	})
}
