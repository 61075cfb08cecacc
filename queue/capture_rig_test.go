package queue_test

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue"
)

// captures has a replica apply its entries in the middle of one capture after another. Each must
// give the bytes that a snapshot at one go gave as it began. The methods do nothing on nil.
type captures struct {
	t      testing.TB
	random *rand.Rand
	pause  int // Entries until the next one, so that a large state does not slow its test.

	open      *queue.Capture
	got, want []byte
}

func newCaptures(t testing.TB) *captures {
	c := &captures{t: t, random: rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(t.Name()))), 3))}
	t.Cleanup(c.finish)
	return c
}

func (c *captures) beforeEntry(m *queue.Machine) {
	if c == nil {
		return
	}
	if c.open != nil && c.random.IntN(3) == 0 {
		c.finish()
	}
	if c.pause--; c.open == nil && c.pause < 0 {
		if counted, all := m.Footprint(), m.MeasureAll(); counted != all {
			c.t.Fatalf("the machine counts %d bytes, and its queues have %d", counted, all)
		}
		c.got, c.want = nil, m.Snapshot()
		c.pause = min(len(c.want)>>14, 20)
		c.open = m.CaptureAt(codec.Pace{DraftItems: c.random.IntN(3) * c.random.IntN(4), StrideWork: 1 + c.random.IntN(len(c.want)/8+8)})
	}
	for strides := c.random.IntN(2) * c.random.IntN(8); strides > 0 && c.open != nil; strides-- {
		c.stride()
	}
}

func (c *captures) stride() {
	piece, more, err := c.open.Next()
	if c.got = append(c.got, piece...); more && err == nil {
		return
	}
	c.open = nil
	if must(c.t, err); !bytes.Equal(c.got, c.want) {
		same := 0
		for same < min(len(c.got), len(c.want)) && c.got[same] == c.want[same] {
			same++
		}
		c.t.Fatalf("a capture differs from the snapshot at its start, from byte %d of %d:\n%.64x\n%.64x", same, len(c.want), c.got[same:], c.want[same:])
	}
}

func (c *captures) finish() {
	for c != nil && c.open != nil {
		c.stride()
	}
}
