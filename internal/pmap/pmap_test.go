package pmap_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/pmap"
)

func TestEveryVersionKeepsItsContentsAndDiffsExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m, old pmap.Map[int, int]
	var draft *pmap.Draft
	model, oldModel := map[int]int{}, map[int]int{}
	for step := 1; step <= 30000; step++ {
		key := random.IntN(2000)
		// Phases of growth and of shrinking reach both full and empty nodes.
		if random.IntN(10) < 1+step/5000%2*9 {
			m = m.Delete(key)
			delete(model, key)
		} else {
			m = m.SetIn(draft, key, step)
			model[key] = step
		}
		if got := m.At(key); got != model[key] || m.Len() != len(model) {
			t.Fatalf("step %d: key %d is %d among %d, want %d among %d", step, key, got, m.Len(), model[key], len(model))
		}
		if random.IntN(200) > 0 {
			continue
		}
		if !maps.Equal(maps.Collect(old.All()), oldModel) {
			t.Fatalf("step %d: an old version changed", step)
		}
		pmap.Diff(old, m, func(key, was, is int) {
			if was == is || was != oldModel[key] {
				t.Fatalf("step %d: key %d reported as %d -> %d, but it was %d", step, key, was, is, oldModel[key])
			}
			if oldModel[key] = is; is == 0 {
				delete(oldModel, key)
			}
		})
		if !maps.Equal(oldModel, model) {
			t.Fatalf("step %d: the diff missed a change", step)
		}
		old, draft = m, []*pmap.Draft{nil, new(pmap.Draft)}[random.IntN(2)]
	}
}
