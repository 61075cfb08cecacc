package lane_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestCatchUpAsksAheadOfItsWritesButKeepsOnlyWhatItWrote(t *testing.T) {
	id := lane.ID{Queue: 1}
	leader, follower := newReplica(t, 1<<20), newReplica(t, 1<<20)
	leader.fill(id, 4000, 1000)
	leader.checkpoint()
	offer, err := leader.Offer(leader.snapshot)
	must(t, err)
	defer offer.Close()

	askedAgain, requests := make(chan struct{}), 0
	var writes atomic.Int64
	follower.disk.Inject(func(op crashdisk.Op, path string) error {
		if op != crashdisk.OpWrite || !strings.HasSuffix(path, ".lane") || writes.Add(1) != 3 {
			return nil
		}
		select {
		case <-askedAgain:
		case <-time.After(20 * time.Second):
			t.Error("the second request waits until the first response is written")
		}
		return syscall.ENOSPC
	})
	err = follower.Fetch(leader.snapshot, func(request []byte) ([]byte, error) {
		if requests++; requests == 2 {
			close(askedAgain)
		}
		return offer.Serve(request)
	})
	if !errors.Is(err, syscall.ENOSPC) || requests != 2 {
		t.Fatalf("got %v after %d requests, want a full disk after 2", err, requests)
	}
	must(t, follower.restart())
	catchUp(t, follower, leader)
	follower.want(id, 0, 4000, 1000)
}

func TestCatchUpDistrustsACheckpointThatWasStillUnderWay(t *testing.T) {
	id := lane.ID{Queue: 1}
	leader, follower := newReplica(t, 0), newReplica(t, 0)
	leader.fill(id, 100, 1000)
	leader.index = 10
	leader.checkpoint()
	follower.fill(id, 100, 500) // Other records under the same sequences.
	astray, err := follower.Checkpoint(1)
	must(t, err)
	must(t, follower.Distrust())
	_, err = astray.Sync()
	must(t, err)
	catchUp(t, follower, leader)
	follower.want(id, 0, 100, 1000)
}
