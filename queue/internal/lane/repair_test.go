package lane_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/warrenmq/warren/queue/internal/lane"
)

// spoil changes the bytes of the first file that are at these places.
func (r *replica) spoil(places ...int) {
	path := r.paths("*.lane")[0]
	data, err := os.ReadFile(path)
	must(r.t, err)
	for _, at := range places {
		data[at]++
	}
	must(r.t, os.WriteFile(path, data, 0o600))
	must(r.t, r.restart())
}

// repairFrom returns how many records none of the others could supply.
func (r *replica) repairFrom(others ...*replica) (unrepaired uint64) {
	_, _, _, err := r.NewScrubber(lane.Span{}).Step(math.MaxInt64)
	must(r.t, err)
	for _, span := range r.Suspects() {
		for {
			damage, err := r.Probe(span)
			if must(r.t, err); damage == nil {
				break
			}
			var supply []byte
			for i := 0; i < len(others) && supply == nil; i++ {
				supply, _, err = others[i].Supply(r.Request(damage))
				must(r.t, err)
			}
			if supply != nil {
				_, err = r.Patch(damage, supply)
				must(r.t, err)
				continue
			}
			for _, loss := range r.Lose(damage.Span) {
				unrepaired += loss.Seqs.Len()
				r.ReleaseLost(&loss)
			}
			r.ForgetLost()
		}
	}
	return unrepaired
}

func TestDamagedHeaderCostsOneBlock(t *testing.T) {
	id := lane.ID{Queue: 1}
	r := newReplica(t, 0)
	r.fill(id, 400, 1000)
	r.checkpoint()
	r.spoil(41) // The size of the first block.
	_, err := r.Lane(id).Read(0)
	damage, ok := errors.AsType[*lane.Damage](err)
	if !ok || damage.End > 64 {
		t.Fatalf("got %v, for %+v", err, damage)
	}
	r.want(id, damage.End, 400, 1000)
}

func TestRecordsAreRepairedFromReplicasThatPackThemDifferently(t *testing.T) {
	id := lane.ID{Queue: 1}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 4))
		var all []*replica
		for i := range 3 {
			r := newReplica(t, 0)
			for range 600 / (50 << i) {
				r.fill(id, 50<<i, 1000)
				r.checkpoint()
			}
			r.Lane(id).ReleaseRange(100, 110)
			r.checkpoint()
			if i > 0 {
				r.spoil(random.IntN(48), random.IntN(200_000), random.IntN(200_000))
			}
			all = append(all, r)
		}
		r, readable := all[0], map[uint64]bool{}
		for _, path := range r.paths("*.lane") {
			must(t, os.Remove(path))
		}
		must(t, r.restart())
		for seq := range uint64(600) {
			for _, other := range all[1:] {
				if _, err := other.Lane(id).Read(seq); err == nil {
					readable[seq] = true
				}
			}
		}
		if lost := r.repairFrom(all[1:]...); int(lost) != 590-len(readable) {
			t.Fatalf("seed %d: %d records were given up, and the others can read %d of 590", seed, lost, len(readable))
		}
		r.checkpoint()
		must(t, r.restart())
		for seq := range readable {
			r.want(id, seq, seq+1, 1000)
		}
	}
}

func TestCatchUpLeavesAGapForDamageAndThatIsRepairedLater(t *testing.T) {
	id := lane.ID{Queue: 1}
	leader, sound, follower := newReplica(t, 0), newReplica(t, 0), newReplica(t, 0)
	sound.fill(id, 400, 1000)
	leader.fill(id, 400, 1000)
	leader.checkpoint()
	leader.spoil(200_000)
	offer, err := leader.Offer(leader.snapshot)
	must(t, err)
	defer offer.Close()
	offer.AllowGaps()
	must(t, follower.Fetch(leader.snapshot, offer.Serve))
	must(t, follower.Restore(leader.snapshot))
	if len(leader.Suspects()) != 1 || len(follower.Suspects()) != 1 || follower.repairFrom(sound) != 0 {
		t.Fatalf("the suspects are %v and %v", leader.Suspects(), follower.Suspects())
	}
	follower.want(id, 0, 400, 1000)
}

func TestScrubKeepsToItsLimitAndGoesOnFromWhereItWas(t *testing.T) {
	r := newReplica(t, 0)
	r.fill(lane.ID{Queue: 1}, 500, 1000)
	r.fill(lane.ID{Queue: 2}, 500, 1000)
	r.checkpoint()
	var next lane.Span
	var total int64
	for done := false; !done; {
		must(t, r.restart())
		s := r.NewScrubber(next)
		checked, _, finished, err := s.Step(100_000)
		if must(t, err); checked > 100_000+64<<10 {
			t.Fatalf("one step checked %d bytes", checked)
		}
		next, total, done = s.Next, total+checked, finished
	}
	if total != r.DiskBytes() {
		t.Errorf("%d bytes were checked, of %d", total, r.DiskBytes())
	}
}
