package amqp091

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
)

// confirmer writes the acks and nacks of a channel in confirm mode. An answer is sent as soon
// as it is known, and is "multiple" only when it covers nothing but its own run of tags.
// The connection's lock guards it, except for last.
type confirmer struct {
	last     atomic.Uint64 // The newest tag. Only the channel's owner adds to it.
	answered uint64        // How many tags.
	through  uint64        // Every tag up to this one is answered.
	// early has a bit for each tag above through that is answered, from tag 64*base.
	early []uint64
	base  uint64
}

func (f *confirmer) appendAnswers(b []byte, channel uint16, run core.Run) []byte {
	f.answered += run.Last - run.First + 1
	if run.First == f.through+1 {
		f.advance(run.Last)
		return amqp.AppendConfirm(b, channel, run.Last, run.Last > run.First, run.OK)
	}
	for tag := run.First; tag <= run.Last; tag++ {
		b = amqp.AppendConfirm(b, channel, tag, false, run.OK)
		f.markEarly(tag)
	}
	return b
}

func (f *confirmer) markEarly(tag uint64) {
	for tag/64-f.base >= uint64(len(f.early)) {
		f.early = append(f.early, 0)
	}
	f.early[tag/64-f.base] |= 1 << (tag % 64)
}

// advance records that all up to tag are answered, and takes in the early ones that follow.
func (f *confirmer) advance(tag uint64) {
	next := tag + 1
	for next/64-f.base < uint64(len(f.early)) && f.early[next/64-f.base]&(1<<(next%64)) != 0 {
		next++
	}
	f.early = f.early[min(next/64-f.base, uint64(len(f.early))):]
	f.through, f.base = next-1, next/64
}
