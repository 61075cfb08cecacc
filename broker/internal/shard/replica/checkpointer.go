package replica

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleLogBytes is the log that is not worth an idle replica's checkpoint.
	idleLogBytes = 1 << 20
	// checkpointRest is how many times its own length a checkpoint that only gives
	// back disk stays away after the last one.
	checkpointRest = 10
	// mostWrittenPerByte is how many bytes of a large state such a checkpoint may write for each that it gives back.
	mostWrittenPerByte = 8
	// reclaimTries is how many checkpoints may start from one state. A file that has just lost many
	// messages looks as if it were being drained, and only the second sees that it is not.
	reclaimTries = 2
)

// checkpointer runs a replica's checkpoints in the background, one at a time.
type checkpointer struct {
	replica *Replica
	// The attempt in progress owns these two.
	reclaimed reclaimState
	tries     int // From that state.
	// machineBytes is the size of the machine's part of the last snapshot.
	machineBytes atomic.Int64

	mu        sync.Mutex
	running   chan struct{} // Closed when the checkpoint in progress ends.
	notBefore time.Time
	failed    bool
	closed    bool
}

// reclaimState is what the last checkpoint for the sake of disk space started from.
type reclaimState struct {
	applied     uint64
	reclaimable int64
}

// reclaim starts a checkpoint if that gives back disk. Asking may touch the disk.
func (c *checkpointer) reclaim(idle bool) {
	r := c.replica
	c.inBackground(false, func(retry bool) (bool, error) {
		state := reclaimState{r.Applied(), r.store.Reclaimable()}
		worthwhile := state.reclaimable > r.set.options.CheckpointBytes/4 ||
			idle && (state.reclaimable > 0 || r.unsaved.Load() > min(idleLogBytes, r.set.options.CheckpointBytes))
		if size := c.machineBytes.Load(); size > r.set.options.CheckpointBytes/4 {
			worthwhile = worthwhile && state.reclaimable+r.unsaved.Load() > size/mostWrittenPerByte
		}
		if state != c.reclaimed {
			c.reclaimed, c.tries = state, 0
		}
		if !worthwhile || c.tries >= reclaimTries && !retry {
			return false, nil
		}
		c.tries++
		return true, r.journal.checkpoint()
	})
}

// logBetween lets the log outgrow the snapshot, or a large state would be written over and over.
func (c *checkpointer) logBetween() int64 {
	return max(c.replica.set.options.CheckpointBytes, c.machineBytes.Load())
}

// start starts one for the sake of the log's length, unless one runs.
func (c *checkpointer) start() {
	c.inBackground(true, func(bool) (bool, error) { return true, c.replica.journal.checkpoint() })
}

// inBackground runs one attempt at a checkpoint at a time. The attempt is told
// whether the last one failed, and says whether it did anything.
func (c *checkpointer) inBackground(urgent bool, attempt func(retry bool) (bool, error)) {
	r := c.replica
	c.mu.Lock()
	defer c.mu.Unlock()
	began, retry := time.Now(), c.failed
	if c.closed || c.running != nil || (retry || !urgent) && began.Before(c.notBefore) {
		return
	}
	running := make(chan struct{})
	c.running = running
	go func() {
		defer close(running)
		tried, err := attempt(retry)
		if err != nil && !retry && r.Err() == nil {
			r.set.options.Log.Warn("a checkpoint failed, and will be tried again", "shard", r.id, "error", err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running = nil
		if tried {
			c.failed = err != nil
			c.notBefore = time.Now().Add(min(max(checkpointRest*time.Since(began), time.Second/2), 10*time.Second))
		}
	}()
}

func (c *checkpointer) await() {
	c.mu.Lock()
	running := c.running
	c.mu.Unlock()
	if running != nil {
		<-running
	}
}

// close lets the checkpoint in progress end, and allows no more.
func (c *checkpointer) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.await()
}
