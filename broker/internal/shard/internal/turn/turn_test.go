package turn_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/warrenmq/warren/broker/internal/shard/internal/turn"
)

func TestJobsThatArriveDuringATurnFollowItInOrder(t *testing.T) {
	var q turn.Queue
	var ran []int
	if !q.TryBegin() || q.TryBegin() {
		t.Fatal("the turn must be free at first, and then taken")
	}
	for i := range 3 {
		q.Do(func() { ran = append(ran, i) })
	}
	ran = append(ran, -1)
	q.End()
	q.Await(func() { ran = append(ran, 3) })
	if want := []int{-1, 0, 1, 2, 3}; !slices.Equal(ran, want) {
		t.Fatalf("the jobs ran as %v, want %v", ran, want)
	}
}

func TestJobsOfManyGoroutinesNeitherOverlapNorOvertake(t *testing.T) {
	const jobs = 2000
	var q turn.Queue
	var next [4]int
	var total int
	var sources sync.WaitGroup
	for source := range next {
		sources.Go(func() {
			for i := range jobs {
				q.Do(func() {
					if next[source] != i {
						t.Errorf("job %d ran in place of %d", i, next[source])
					}
					next[source]++
					total++
				})
			}
		})
	}
	sources.Wait()
	q.Await(func() {})
	if total != jobs*len(next) {
		t.Fatalf("%d jobs ran", total)
	}
}
