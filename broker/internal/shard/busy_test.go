package shard_test

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/bubble"
)

const largeBatch = 5 << 20

// busyLeader is a shard that applies what it has been sent only when it is told to.
type busyLeader struct {
	*node
	mu          sync.Mutex
	epoch       uint64
	inbox       []uint64 // The sequence of each batch, or 0 for a resume.
	applied     uint64
	full        bool // Large batches are dropped.
	largeCopies int
}

func startBusyLeader(t *testing.T) *busyLeader {
	b := &busyLeader{node: &node{cluster: &cluster{t: t}, Manager: shard.NewManager(shard.Options{Node: 1, Name: "n1"})}}
	b.Transport().Start(b)
	t.Cleanup(b.Close)
	b.Transport().Announce(replicated, 1)
	b.apply()
	return b
}

func (b *busyLeader) Submit(_ shard.ID, size int, write func([]byte) []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	item := codec.NewReader(write(nil))
	kind, _, epoch, sequence := item.Byte(), item.Uint(), item.Uint(), item.Uint()
	if b.epoch = epoch; kind == wire.ItemResume {
		sequence = 0
	}
	if size >= largeBatch {
		b.largeCopies++
	}
	if size < largeBatch || !b.full {
		b.inbox = append(b.inbox, sequence)
	}
	return true
}

func (*busyLeader) Leading() []shard.ID              { return nil }
func (*busyLeader) IfLeading(shard.ID, func(uint64)) {}
func (*busyLeader) ShareCommits(shard.ID)            {}
func (*busyLeader) HoldsOnlyCopy(shard.ID) bool      { return false }

// apply makes one entry of the inbox, and reports as the machine would.
func (b *busyLeader) apply() {
	b.mu.Lock()
	items, report := b.inbox, wire.Report{Epoch: b.epoch}
	for _, sequence := range items {
		switch {
		case sequence == 0:
			report.LinkState = wire.InStep
		case sequence == b.applied+1:
			b.applied++
		case sequence > b.applied:
			report.LinkState = wire.Gap
		}
	}
	b.inbox, report.Applied = nil, b.applied
	b.mu.Unlock()
	if len(items) > 0 {
		data := make([]byte, wire.ReportHeaderSize)
		report.PutHeader(data)
		b.Transport().Report(replicated, 1, data)
	}
}

func (b *busyLeader) setFull(full bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.full = full
}

// work applies an entry each second. Meanwhile some node's items are dropped, which it announces.
func (b *busyLeader) work(seconds int) {
	for range seconds {
		time.Sleep(time.Second)
		b.Transport().Announce(replicated, 1)
		b.apply()
	}
}

func TestALargeBatchThatWaitsAtItsLeaderIsSentOnce(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		b := startBusyLeader(t)
		s := b.on(replicated).sender()
		s.publish(largeBatch)
		time.Sleep(8 * time.Second)
		b.work(1)

		s.wantAllConfirmed()
		if b.largeCopies != 1 {
			t.Fatalf("it was sent %d times", b.largeCopies)
		}
	})
}

func TestALeaderThatAnswersAndHasNoRoomIsGivenAMinute(t *testing.T) {
	for seconds, confirmed := range map[int]bool{15: true, 62: false} {
		t.Run(strconv.Itoa(seconds), func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				b := startBusyLeader(t)
				b.setFull(true)
				s := b.on(replicated).sender()
				s.publish(largeBatch)
				b.work(seconds)
				b.setFull(false)
				b.work(3)

				if got := s.awaitAnswers(); !slices.Equal(got, []bool{confirmed}) {
					t.Fatalf("after %d s, confirmed: %v", seconds, got)
				}
			})
		})
	}
}
