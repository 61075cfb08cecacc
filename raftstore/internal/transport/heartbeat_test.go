package transport

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

func TestSlowRepliesNeverStretchHeartbeatsToTwoBeats(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, reply := range []time.Duration{time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond} {
		f, sent, offBeat := new(follower), time.Unix(1000, 0), 0
		for range 1000 {
			// Raft asks for the next heartbeat 100 to 200 ms after a reply.
			asked := sent.Add(reply + 100*time.Millisecond + time.Duration(random.Int64N(int64(100*time.Millisecond))))
			next := asked.Add(f.holdHeartbeat(asked, asked.Truncate(clock.Beat).Add(clock.Beat).Sub(asked)))
			if gap := next.Sub(sent); gap > 400*time.Millisecond {
				t.Fatalf("with replies after %v, a follower heard nothing for %v", reply, gap)
			}
			if sent = next; !sent.Equal(sent.Truncate(clock.Beat)) {
				offBeat++
			}
		}
		if reply == time.Millisecond && offBeat > 5 {
			t.Errorf("with quick replies, %d heartbeats left between beats", offBeat)
		}
	}
}
