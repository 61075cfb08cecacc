package amqp091

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
)

// confirmer answers each publish once. An answer is sent as soon as it is known,
// and is "multiple" only when it covers nothing but its own run of tags.
// The connection's lock guards it, except for last.
type confirmer struct {
	last     atomic.Uint64 // The newest tag. Only the channel's owner adds to it.
	answered uint64        // How many tags.
	through  uint64        // Every tag up to this one is answered.
	// early has a bit for each tag above through that is answered, from tag 64*base.
	early []uint64
	base  uint64
	// shared holds the publishes that several shards have to answer.
	shared map[uint64]sharedPublish
}

type sharedPublish struct {
	waiting int
	refused bool
}

func (ch *channel) selectConfirms() error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.tx != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	if ch.confirms == nil {
		ch.confirms = &confirmer{}
	}
	return nil
}

func (ch *channel) nextConfirmTag(shards int) uint64 {
	f := ch.confirms
	tag := f.last.Add(1)
	if shards > 1 {
		ch.conn.mu.Lock()
		defer ch.conn.mu.Unlock()
		if f.shared == nil {
			f.shared = map[uint64]sharedPublish{}
		}
		f.shared[tag] = sharedPublish{waiting: shards}
	}
	return tag
}

// confirmed receives a shard's answers.
func (ch *channel) confirmed(runs []shard.Run) {
	c := ch.conn
	defer c.survivePanic()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, run := range runs {
		switch {
		case ch.tx != nil:
			ch.tx.answered(run)
		case ch.closed.Load():
		case len(ch.confirms.shared) == 0:
			ch.answerPublishes(run)
		default:
			ch.answerShared(run)
		}
	}
	c.out.wake()
}

// answerShared answers the tags of run for which no other shard is awaited.
func (ch *channel) answerShared(run shard.Run) {
	shared := ch.confirms.shared
	var ready shard.Run
	for tag := run.First; tag <= run.Last; tag++ {
		publish := shared[tag]
		publish.refused = publish.refused || !run.OK
		if publish.waiting--; publish.waiting > 0 {
			shared[tag] = publish
			continue
		}
		delete(shared, tag)
		if ready.First != 0 && (ready.Last+1 != tag || ready.OK == publish.refused) {
			ch.answerPublishes(ready)
			ready.First = 0
		}
		if ready.First == 0 {
			ready = shard.Run{First: tag, OK: !publish.refused}
		}
		ready.Last = tag
	}
	if ready.First != 0 {
		ch.answerPublishes(ready)
	}
}

func (ch *channel) answerPublishes(run shard.Run) {
	f, b := ch.confirms, ch.conn.out.buffer()
	count := run.Last - run.First + 1
	if f.answered += count; run.OK {
		ch.tally.Confirmed += count
	}
	if run.First == f.through+1 {
		*b = amqp.AppendConfirm(*b, ch.number, run.Last, count > 1, run.OK)
		f.advance(run.Last)
		return
	}
	for tag := run.First; tag <= run.Last; tag++ {
		*b = amqp.AppendConfirm(*b, ch.number, tag, false, run.OK)
		f.markEarly(tag)
	}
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
