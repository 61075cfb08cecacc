package budget_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/internal/budget"
)

func TestPoolsAddUpToHalfOfTheMemory(t *testing.T) {
	var sum int64
	for _, use := range budget.New(200 << 20).Uses() {
		sum += use.Limit
	}
	if sum != 100<<20 {
		t.Fatalf("the pools have %d bytes, want %d", sum, 100<<20)
	}
}

func TestWaitersPassInOrderWhateverTheirSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, passed := budget.NewPool(10), make(chan int64, 3)
		p.Add(10)
		impatient, giveUp := context.WithCancel(t.Context())
		for _, size := range []int64{1000, 7, 1} {
			ctx := t.Context()
			if size == 7 {
				ctx = impatient
			}
			go func() {
				if p.Acquire(ctx, size) == nil {
					passed <- size
				}
			}()
			synctest.Wait()
		}
		giveUp()
		var order []int64
		for release := int64(10); len(order) < 2; release = order[len(order)-1] {
			if synctest.Wait(); len(passed) > 0 || p.TryTake(1) {
				t.Fatalf("something passed a full pool after %v", order)
			}
			p.Release(release)
			order = append(order, <-passed)
		}
		if !slices.Equal(order, []int64{1000, 1}) || p.Used() != 1 {
			t.Fatalf("%v passed, and %d bytes are taken", order, p.Used())
		}
	})
}
