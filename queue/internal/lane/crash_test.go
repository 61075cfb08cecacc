package lane_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestPowerLossAtAnyPointRestoresTheLastDurableSnapshot(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			r := newReplica(t, 64<<10<<rng.IntN(5))
			durable := newModel()
			for range 6 {
				m := durable.clone()
				r.disk.LosePowerAfter(1+rng.IntN(200), rng.Uint64())
				var err error
				for err == nil {
					m.step(rng, r.Store)
					if err = r.Maintain(); err != nil || rng.IntN(12) > 0 {
						continue
					}
					// The owner goes on while the checkpoint is made durable.
					r.index++
					captured := m.clone()
					var c *lane.Checkpoint
					if c, err = r.Checkpoint(r.index); err != nil {
						break
					}
					m.step(rng, r.Store)
					var snapshot []byte
					if snapshot, err = c.Sync(); err == nil && rng.IntN(5) > 0 {
						r.snapshot, durable = snapshot, captured
						err = r.Commit(snapshot)
					}
				}
				if !errors.Is(err, crashdisk.ErrPowerLost) {
					t.Fatal(err)
				}
				<-r.disk.Lost()
				must(t, r.restart())
				durable.check(t, r.Store, rng)
			}
		})
	}
}

func TestDamageIsNamedAndNeverServed(t *testing.T) {
	id := lane.ID{Queue: 1}
	harms := map[string]func(path string, data []byte, rng *rand.Rand) error{
		"missing": func(path string, _ []byte, _ *rand.Rand) error { return os.Remove(path) },
		"short": func(path string, data []byte, rng *rand.Rand) error {
			return os.Truncate(path, rng.Int64N(int64(len(data))))
		},
		"flipped": func(path string, data []byte, rng *rand.Rand) error {
			data[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
			return os.WriteFile(path, data, 0o600)
		},
		"header flipped": func(path string, data []byte, rng *rand.Rand) error {
			data[rng.IntN(min(48, len(data)))] ^= 1 << rng.IntN(8)
			return os.WriteFile(path, data, 0o600)
		},
	}
	for name, harm := range harms {
		for _, pattern := range []string{"*.lane", "*.manifest"} {
			for seed := range uint64(6) {
				r := newReplica(t, 0)
				r.fill(id, 400, 1000)
				r.checkpoint()
				path := r.paths(pattern)[0]
				data, err := os.ReadFile(path)
				must(t, err)
				must(t, harm(path, data, rand.New(rand.NewPCG(seed, 2))))
				before := len(r.paths("*"))

				err = r.restart()
				for seq := uint64(0); seq < 400 && err == nil; seq++ {
					if _, err = r.Lane(id).Read(seq); err == nil {
						r.want(id, seq, seq+1, 1000)
					}
				}
				if !errors.Is(err, disk.ErrCorrupt) || !strings.Contains(err.Error(), path) {
					t.Errorf("%s %s, seed %d: got %v, want damage in %s", name, pattern, seed, err, path)
				}
				if after := len(r.paths("*")); after != before {
					t.Errorf("%s %s: %d files became %d", name, pattern, before, after)
				}
			}
		}
	}
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	id := lane.ID{Queue: 1}
	for pattern, bump := range map[string]func([]byte){"*.lane": lane.MakeBlockNewer, "*.manifest": lane.MakeManifestNewer} {
		r := newReplica(t, 0)
		r.fill(id, 1, 10)
		r.checkpoint()
		path := r.paths(pattern)[0]
		data, err := os.ReadFile(path)
		must(t, err)
		bump(data)
		must(t, os.WriteFile(path, data, 0o600))
		if err = r.restart(); err == nil {
			_, err = r.Lane(id).Read(0)
		}
		var newer *codec.NewerError
		if !errors.As(err, &newer) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want a newer format in %s", err, path)
		}
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	id := lane.ID{Queue: 1}
	r := newReplica(t, 256<<10)
	r.disk.SetFreeSpace(500 << 10)
	r.fill(id, 900, 1000)
	if err := r.tryCheckpoint(); !disk.IsFull(err) {
		t.Fatalf("a checkpoint on a full disk gave %v", err)
	}
	r.want(id, 0, 900, 1000)

	r.disk.SetFreeSpace(-1)
	r.checkpoint()
	must(t, r.restart())
	r.want(id, 0, 900, 1000)
}

func TestDiskThatStaysFullIsAnErrorBeforeMemoryRunsOut(t *testing.T) {
	r := newReplica(t, 64<<10)
	r.disk.SetFreeSpace(0)
	for range 2000 {
		r.Lane(lane.ID{}).Append(0, make([]byte, 1000))
	}
	if err := r.Maintain(); !disk.IsFull(err) {
		t.Fatalf("got %v, want a full disk", err)
	}
}

func TestFailedSyncIsNotForgotten(t *testing.T) {
	r, broken := newReplica(t, 0), errors.New("I/O error")
	r.fill(lane.ID{}, 10, 10)
	r.disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpSync {
			return broken
		}
		return nil
	})
	first := r.tryCheckpoint()
	r.disk.Inject(nil)
	for i, err := range []error{first, r.tryCheckpoint(), r.Maintain()} {
		if !errors.Is(err, broken) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestFollowerCatchesUpThroughFailuresWhileTheLeaderGoesOn(t *testing.T) {
	cut := errors.New("connection lost")
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 3))
		leader, follower, m := newReplica(t, 128<<10), newReplica(t, 1<<20), newModel()
		advance := func(steps int, stores ...*lane.Store) {
			for range steps {
				m.step(rng, stores...)
				for _, s := range stores {
					must(t, s.Maintain())
				}
			}
		}
		for range 2 {
			advance(60, leader.Store, follower.Store)
			leader.checkpoint()
			follower.checkpoint()
			if !bytes.Equal(leader.snapshot, follower.snapshot) {
				t.Fatalf("seed %d: replicas of one history have different snapshots", seed)
			}
			advance(400, leader.Store)
			for calls := 1; ; calls++ {
				leader.checkpoint()
				snapshot, offered, left := leader.snapshot, m.clone(), calls
				offer, err := leader.Offer(snapshot)
				must(t, err)
				err = follower.Fetch(snapshot, func(request []byte) ([]byte, error) {
					if left--; left < 0 {
						return nil, cut
					}
					advance(5, leader.Store)
					leader.checkpoint()
					return offer.Serve(request)
				})
				offer.Close()
				if err == nil {
					follower.snapshot = snapshot
					must(t, follower.Restore(snapshot))
					offered.check(t, follower.Store, rng)
				} else if !errors.Is(err, cut) {
					t.Fatalf("seed %d: %v", seed, err)
				}
				if rng.IntN(2) == 0 {
					must(t, follower.disk.LosePower(rng.Uint64()))
					must(t, follower.restart())
				}
				if err == nil {
					break
				}
			}
			catchUp(t, follower, leader)
			m.check(t, follower.Store, rng)
		}
	}
}

// catchUp brings the follower to the leader's snapshot, and returns the bytes copied.
func catchUp(t *testing.T, follower, leader *replica) (copied int) {
	t.Helper()
	offer, err := leader.Offer(leader.snapshot)
	must(t, err)
	defer offer.Close()
	must(t, follower.Fetch(leader.snapshot, func(request []byte) ([]byte, error) {
		response, err := offer.Serve(request)
		copied += len(response)
		return response, err
	}))
	follower.snapshot, follower.index = leader.snapshot, leader.index
	must(t, follower.Restore(leader.snapshot))
	return copied
}

func TestCatchUpCopiesOnlyWhatIsLackingAndResumesAfterARestart(t *testing.T) {
	id := lane.ID{Queue: 1}
	leader, follower := newReplica(t, 1<<20), newReplica(t, 300<<10)
	leader.fill(id, 5000, 1000)
	follower.fill(id, 5000, 1000)
	leader.checkpoint()
	follower.checkpoint()
	leader.fill(id, 6000, 1000)
	leader.Lane(id).ReleaseRange(10_000, 11_000)
	leader.checkpoint()

	offer, err := leader.Offer(leader.snapshot)
	must(t, err)
	defer offer.Close()
	copied := 0
	err = follower.Fetch(leader.snapshot, func(request []byte) ([]byte, error) {
		response, err := offer.Serve(request)
		if copied > 2<<20 {
			response[100]++
		} else {
			copied += len(response)
		}
		return response, err
	})
	if err == nil {
		t.Fatal("a damaged response was accepted")
	}
	must(t, follower.restart())
	if copied += catchUp(t, follower, leader); copied > 5000*1020 {
		t.Errorf("copied %d bytes for 5000 messages of 1000", copied)
	}
	follower.want(id, 0, 10_000, 1000)
}

// FuzzCatchUp gives arbitrary bytes to each decoder that faces a peer or a file.
func FuzzCatchUp(f *testing.F) {
	id := lane.ID{Queue: 1}
	leader := newReplica(f, 0)
	leader.fill(id, 5, 10)
	leader.Lane(id).Release(2)
	leader.checkpoint()
	offer, err := leader.Offer(leader.snapshot)
	must(f, err)
	f.Cleanup(offer.Close)
	f.Add(leader.snapshot)
	must(f, newReplica(f, 0).Fetch(leader.snapshot, func(request []byte) ([]byte, error) {
		response, err := offer.Serve(request)
		f.Add(request)
		f.Add(response)
		f.Add(response[1+48:])
		return response, err
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = offer.Serve(data) // It may refuse, but not panic.
		lane.DecodeRecords(t, data)
		r := newReplica(t, 0)
		if r.Fetch(leader.snapshot, func([]byte) ([]byte, error) { return data, nil }) == nil {
			must(t, r.Restore(leader.snapshot))
			r.want(id, 3, 5, 10)
		}
		if r.Fetch(data, offer.Serve) == nil && len(data) > 0 {
			_ = r.Restore(data) // Only the canonical encoding matches its manifest.
		}
	})
}
