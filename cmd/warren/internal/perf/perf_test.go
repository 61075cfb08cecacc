package perf

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestSpansAgreeWithAPlainSet(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all, noted spans
		inAll, inNoted := map[uint64]bool{}, map[uint64]bool{}
		for range 40 {
			from := random.Uint64N(100)
			added := span{from, from + 1 + random.Uint64N(6)}
			fresh := []*spans{nil, &noted}[random.IntN(2)]
			all.add(added, fresh)
			for n := added.from; n < added.to; n++ {
				if !inAll[n] && fresh != nil {
					inNoted[n] = true
				}
				inAll[n] = true
			}
			if all.count != uint64(len(inAll)) || noted.count != uint64(len(inNoted)) || noted.countWith(&all) != all.count {
				t.Fatalf("seed %d: %v and %v, want %d and %d numbers", seed, all, noted, len(inAll), len(inNoted))
			}
		}
	}
}

func TestPercentilesAreWithinTheirPrecision(t *testing.T) {
	for unit := time.Microsecond; unit < time.Second; unit *= 7 {
		h := newHistogram()
		for i := range 1000 {
			h.add(time.Duration(i+1) * unit)
		}
		for _, rank := range []float64{1, 500, 990, 1000} {
			want := rank * float64(unit) / float64(time.Millisecond)
			if got := h.milliseconds(rank / 1000); got < want*0.9999 || got > want*1.01 {
				t.Errorf("duration %v of 1000 is %v ms, want %v", rank, got, want)
			}
		}
	}
	h := newHistogram()
	h.add(-time.Second)
	h.add(100 * time.Hour)
	if low, high := h.milliseconds(.5), h.milliseconds(1); low != 0 || high < 3600e3 {
		t.Errorf("the extremes read as %v and %v ms", low, high)
	}
}

func TestFaultsAreToldApart(t *testing.T) {
	l := &lane{sent: 8, latency: newHistogram()}
	l.confirm(2, false, true, 0)
	l.confirm(3, true, false, 0) // Refuses 0 and 2.
	l.confirm(8, true, true, 0)
	l.receive([]stamp{{number: 1}, {number: 2}, {number: 5}, {number: 3}, {number: 5}, {number: 6}}, 0)
	got, want := count([]*lane{l}), tally{sent: 8, settled: 8, refused: 2, received: 5, repeated: 1, disordered: 1, missing: 2}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
