package replica

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
)

const (
	scrubName = "scrub"
	// scrubBytesPerTick is the rate of a whole node, whose replicas take turns.
	scrubBytesPerTick = 4 << 20 / tick.PerSecond
	// scrubInterval is the pause between a replica's passes.
	scrubInterval = 24 * time.Hour
	// scrubDelay keeps it away from a start, and follows a failure.
	scrubDelay = 30 * time.Second
	// scrubSaveBytes is how much checking a restart can undo.
	scrubSaveBytes = 32 << 20
)

// scrub reads a replica's stored messages now and then, so that damage is found while another
// member has a sound copy. Its steps belong to the repairer's goroutine.
type scrub struct {
	replica *Replica
	turn    wake.Signal
	due     atomic.Int64 // By the clock's Elapsed.
	passed  atomic.Int64 // When the last pass ended, or else the replica began, in Unix milliseconds.

	pass          *queue.Scrubber // Nil between passes.
	debt, unsaved int64
	hasFile       bool
}

// scrubInTurn gives one replica whose pass is due a tick's worth of reading.
func (s *Set) scrubInTurn() {
	var due []*Replica
	now := int64(s.options.Clock.Elapsed())
	for _, r := range s.replicas.All() {
		if at := r.scrub.due.Load(); at != 0 && at <= now && r.FeatureLevel() >= feature.Safekeeping {
			due = append(due, r)
		}
	}
	if len(due) > 0 {
		due[rand.IntN(len(due))].scrub.turn.Raise()
	}
}

func (s *scrub) now() int64 { return s.replica.set.options.Clock.Now().UnixMilli() }

func (s *scrub) age() time.Duration {
	if passed := s.passed.Load(); passed != 0 {
		return max(time.Duration(s.now()-passed)*time.Millisecond, 0)
	}
	return 0
}

func (s *scrub) pause(d time.Duration) { s.due.Store(int64(s.replica.set.options.Clock.Elapsed() + d)) }

// code is the file: when the last pass ended | [where the present one has got to]
func (s *scrub) code(c *codec.Coder) {
	passed := s.passed.Load()
	codec.Ints(c, &passed)
	if s.passed.Store(passed); c.Present(s.pass != nil) {
		if c.Reading() {
			s.pass = s.replica.store.NewScrubber(queue.StoredSpan{})
		}
		s.pass.Next.Code(c)
	}
	s.hasFile = true
}

func (s *scrub) load() {
	r := s.replica
	if err := r.readSmallFile(scrubName, s.code); err != nil {
		r.set.options.Log.Warn("The scrub starts from the beginning", "shard", r.id, "error", err)
		s.pass, s.hasFile = nil, false
	}
	if !s.hasFile {
		s.passed.Store(s.now())
	}
	if s.hasFile && s.pass == nil {
		s.pause(max(scrubInterval-s.age(), scrubDelay))
	} else {
		s.pause(scrubDelay)
	}
}

func (s *scrub) step() {
	r := s.replica
	if s.due.Load() > int64(r.set.options.Clock.Elapsed()) {
		return
	}
	if s.debt -= scrubBytesPerTick; s.debt >= 0 {
		return // A large block takes several turns.
	}
	if s.pass == nil {
		s.pass = r.store.NewScrubber(queue.StoredSpan{})
	}
	checked, cost, done, err := s.pass.Step(-s.debt)
	s.debt, s.unsaved = max(s.debt+cost, 0), s.unsaved+cost
	r.set.options.Meter.BytesScrubbed.Add(uint64(checked))
	if done {
		s.pass = nil
		s.passed.Store(s.now())
		s.pause(scrubInterval)
	}
	if err == nil && (s.unsaved >= scrubSaveBytes || done && (s.unsaved > 0 || s.hasFile)) {
		s.unsaved, err = 0, r.writeSmallFile(scrubName, s.code)
	}
	if err == nil || r.open.Err() != nil {
		return
	}
	r.set.options.Log.Warn("The scrub has failed, and will go on later", "shard", r.id, "error", err)
	if errors.Is(err, disk.ErrCorrupt) {
		r.repairer.unsaved.Store(true) // A checkpoint replaces a damaged manifest.
	}
	if !done {
		s.pause(scrubDelay)
	}
}
