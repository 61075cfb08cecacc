package migrate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/queue/wire"
)

// A round takes one message at first, so that a fault which every run meets touches no
// others. Later ones grow to either limit, going by the largest message so far.
const (
	roundGrowth   = 8
	roundMessages = 500
	roundBytes    = 32 << 20
)

// mover moves a queue's messages in rounds: take, store, ack. Whatever goes back to the
// source is flagged as redelivered and counts toward its delivery limit, however it is given
// back. So a round takes only what Warren has said it has room for, and nothing ahead.
type mover struct {
	*migration
	source  *source
	queue   *sourceQueue
	receipt admin.Imported // The latest.
	// The sizes of bodies: the source's average, and the last and largest here. 0 is unknown.
	average, last, largest int64
	gaveBack               bool
	outdated               bool // The rescue queue is older than the user's policies.

	// Of the current round.
	batch     *wire.ExportBatch
	tags      []uint64 // For each message of the batch.
	storedTag uint64
	stopped   bool // Nothing more is stored.
	failure   error
}

func (m *migration) moveQueue(ctx context.Context, s *source, q *sourceQueue) error {
	if err := count(s, q); err != nil || q.Ready == 0 && q.rescue == nil {
		return err
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	v := &mover{migration: m, source: s, queue: q}
	if err := v.prepare(ctx); err != nil {
		return err
	}
	if q.isQuorum() || q.rescue != nil {
		return v.drainGuarded(ctx)
	}
	return v.drain(ctx, q)
}

// prepare finds out whether Warren can store anything, before anything is taken.
func (v *mover) prepare(ctx context.Context) (err error) {
	if err := v.prepareTarget(ctx, v.queue); err != nil {
		return err
	}
	if v.receipt, err = v.store(ctx, v.queue.queueName, new(wire.ExportBatch)); err != nil || v.receipt.RoomBytes == math.MaxInt64 {
		return err
	}
	stats, err := v.readySize(ctx)
	if stats.Messages > 0 {
		v.average = stats.Bytes / stats.Messages
	}
	return err
}

// readySize is from the source's statistics, which lag behind the queue.
type readySize struct {
	Messages int64 `json:"messages_ready"`
	Bytes    int64 `json:"message_bytes_ready"`
}

func (v *mover) readySize(ctx context.Context) (size readySize, err error) {
	err = v.fetch(ctx, v.queue.path(), &size)
	return size, err
}

// roundSize returns how many messages, of those wanted, are likely to fit. A message's size
// is not known until it has been taken.
func (v *mover) roundSize(wanted int64) int64 {
	if v.queue.full || v.receipt.RoomBytes < min(cmp.Or(v.average, v.last), cmp.Or(v.last, v.average)) {
		return 0
	}
	return min(wanted, v.receipt.Room, max(1, min(v.receipt.RoomBytes, roundBytes)/max(v.largest, 1)))
}

// drain moves as many messages as are ready at its start, from the queue or its rescue queue.
func (v *mover) drain(ctx context.Context, from *sourceQueue) error {
	return v.source.withChannel(func() error {
		left, consumers, err := v.source.inspect(from.Name)
		// A consumer is several times faster than gets. But it deletes an auto-delete queue when
		// it ends, and a classic queue serves it neither beside an exclusive nor a single active one.
		take := v.consume
		if from.AutoDelete || !from.isQuorum() && consumers > 0 {
			take = v.get
		}
		for size := int64(1); err == nil && left > 0 && ctx.Err() == nil; size = min(size*roundGrowth, roundMessages) {
			wanted := v.roundSize(min(size, left))
			if v.queue.full = wanted == 0; v.queue.full {
				break
			}
			var taken int64
			if taken, err = v.round(ctx, from, take, wanted); taken < wanted {
				break // Others have consumed the rest, or one of them is the single active consumer.
			}
			left -= taken
		}
		return err
	})
}

// A taker takes up to so many messages of a queue, and acks none.
type taker func(name string, wanted int64, visit func(*delivery)) error

func (v *mover) round(ctx context.Context, from *sourceQueue, take taker, wanted int64) (taken int64, err error) {
	v.batch, v.tags, v.storedTag, v.stopped, v.failure = new(wire.ExportBatch), nil, 0, false, nil
	if from.isQuorum() {
		defer func() { v.touched = time.Now() }()
	}
	if err := v.source.renewLock(); err != nil {
		return 0, err
	}
	err = take(from.Name, wanted, func(d *delivery) {
		taken++
		v.add(ctx, d, from != v.queue)
	})
	if err == nil {
		v.flush(ctx)
	}
	if v.storedTag > 0 {
		err = cmp.Or(err, v.source.Send(&amqp.BasicAck{DeliveryTag: v.storedTag, Multiple: true}))
	}
	v.gaveBack = v.gaveBack || v.stopped || err != nil
	return taken, cmp.Or(v.failure, err)
}

func (v *mover) add(ctx context.Context, d *delivery, rescued bool) {
	wanted := true
	if rescued && !v.stopped {
		if wanted, v.failure = d.revive(); !wanted && v.outdated {
			v.failure = fmt.Errorf("the source's policies have changed since its rescue queue %q was made, which has messages that the "+
				"old rules removed; take out those that you want, purge it, and run again", v.queue.rescue.Name)
		}
		v.stopped = v.failure != nil
	}
	switch {
	case v.stopped:
	case !wanted && len(v.tags) == 0:
		v.storedTag = d.tag
	case !wanted:
		v.tags[len(v.tags)-1] = d.tag // It is acked along with the one before it.
	default:
		m := d.message()
		m.Persistent = m.Persistent || v.queue.isQuorum() // Also if Warren's queue is a classic one.
		acquired, failed := d.counts()
		v.batch.Add(m, acquired, failed)
		v.tags, v.last = append(v.tags, d.tag), int64(len(d.body))
		if v.largest = max(v.largest, v.last); v.batch.Full() {
			v.flush(ctx)
		}
	}
}

func (v *mover) flush(ctx context.Context) {
	if v.stopped || v.batch.Len() == 0 {
		return
	}
	receipt, err := v.store(ctx, v.queue.queueName, v.batch)
	if err != nil {
		v.stopped, v.failure = true, err
		return
	}
	if receipt.Stored > 0 {
		v.storedTag = v.tags[receipt.Stored-1]
		v.countCarried(v.queue, int64(receipt.Stored))
	}
	v.stopped = receipt.Stored < uint64(v.batch.Len())
	v.queue.full = v.stopped
	v.receipt, v.batch, v.tags = receipt, new(wire.ExportBatch), nil
}

// get is a taker that sends all its gets at once.
func (v *mover) get(name string, wanted int64, visit func(*delivery)) error {
	if err := v.source.Write(bytes.Repeat(amqp.AppendMethod(nil, amqpclient.Channel, &amqp.BasicGet{Queue: name}), int(wanted))); err != nil {
		return err
	}
	for range wanted {
		switch m, d, err := v.source.next(patience); {
		case err != nil:
			return err
		case m == nil:
			return errSilent
		case d != nil:
			visit(d)
		}
	}
	return nil
}

// consume is a taker whose consumer ends before any ack, which would let the source send more.
func (v *mover) consume(name string, wanted int64, visit func(*delivery)) error {
	s := v.source
	err := s.consume(name, uint16(wanted), nil)
	for heard, cancelled := time.Now(), false; err == nil; {
		if wanted <= 0 && !cancelled {
			if err := s.Send(&amqp.BasicCancel{ConsumerTag: consumerTag}); err != nil {
				return err
			}
			heard, cancelled = time.Now(), true
		}
		var m amqp.Method
		var d *delivery
		switch m, d, err = s.next(quiet); m := m.(type) {
		case *amqp.BasicDeliver:
			visit(d)
			heard, wanted = time.Now(), wanted-1
		case *amqp.BasicCancelOK:
			return nil
		case *amqp.QueueDeclareOK:
			if m.Messages == 0 || m.Consumers > 1 || time.Since(heard) > patience/2 {
				wanted = 0
			}
		case nil:
			if err == nil && time.Since(heard) > patience {
				err = errSilent
			} else if err == nil && !cancelled {
				err = s.Send(&amqp.QueueDeclare{Queue: name, Passive: true})
			}
		}
	}
	return err
}
