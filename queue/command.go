package queue

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/internal/codec"
)

// ConsumerID names a consumer, or one get, within a session. Its node picks it,
// and never uses it again.
type ConsumerID uint64

// RequestID pairs a command with its Replied event. With 0 there is no reply.
type RequestID uint64

// Outcome is what becomes of a delivery.
type Outcome uint8

// The outcomes. Each requeue marks the message as redelivered.
const (
	Ack Outcome = iota
	// Requeue is basic.nack with requeue, basic.recover, or the broker's own shutdown.
	Requeue
	// RequeueFailed is basic.reject with requeue, or a closed channel or
	// connection. It counts toward the delivery limit.
	RequeueFailed
	// Discard is basic.reject or basic.nack without requeue.
	Discard
	// Untouched gives back a message that no client saw: no flag or count changes.
	Untouched
	// Park keeps a message for an operator: one that does not fit its consumer's frames, or
	// from an outbox, one that failed too often and found no target. It needs feature.Safekeeping.
	Park
)

// Subscription describes a consumer, or a get.
type Subscription struct {
	Queue ID
	// Prefetch bounds the unsettled deliveries; 0 is no bound.
	Prefetch uint32
	// Credit is the first byte credit. The consumer gets messages while its credit
	// is above zero, each taking Event.Cost from it.
	Credit int64
	// Pool, unless 0, names a group of the session's consumers whose unsettled
	// deliveries PoolPrefetch bounds together.
	Pool         uint64
	PoolPrefetch uint32
	Priority     int64
	Exclusive    bool
	// NoAck says that the node settles deliveries itself, so they never time out.
	NoAck bool
	// Timeout is the consumer's x-consumer-timeout, and DefaultTimeout the node's,
	// in milliseconds. The queue's own comes between the two.
	Timeout, DefaultTimeout int64
	// Outbox consumes the queue's dead letters or due delayed messages, in place of
	// any earlier consumer of them.
	Outbox bool

	// Group names a consumer group of a stream. GroupStart says where a new group
	// starts, in the stream's own encoding.
	Group        string
	GroupStart   []byte
	SingleActive bool
	// Candidacy is for a stream's reader that is in no group.
	Candidacy Candidacy
}

func (s *Subscription) code(c *codec.Coder) {
	codec.Uints(c, &s.Queue)
	codec.Uints(c, &s.Prefetch, &s.PoolPrefetch)
	codec.Uints(c, &s.Pool)
	codec.Ints(c, &s.Credit, &s.Priority, &s.Timeout, &s.DefaultTimeout)
	c.Bools(&s.Exclusive, &s.NoAck, &s.Outbox, &s.SingleActive)
	c.Texts(&s.Group)
	c.Bytes(&s.GroupStart)
	s.Candidacy.code(c)
}

// The first byte of each command. The numbers are stored: only add to them.
const (
	opPublish = iota + 1
	opSettle
	opCredit
	opClose
	opConfigure
	opConsume
	opGet
	opTake
	opCancel
	opSetPool
	opInspect
	opPurge
	opSeal
	opDelete
	opRemove
	opStream
	opYield
	opReserve
	opRecall
	opImport
	// From feature.Safekeeping on.
	opRaiseLevel
	opConfigureSafekeeping
	opOffer
	opForwarded
	opTakeParked
	opRecallReadAhead
	opAskForRoom
)

// Batch is a list of commands from one node. The zero value is empty.
type Batch struct {
	data      []byte
	publishes int

	// The last settle, which the next one extends if it ends the batch and they adjoin.
	settleEnd      int
	settleConsumer ConsumerID
	settleOutcome  Outcome
	settleLast     uint64
}

// Len returns the size of the commands in bytes.
func (b *Batch) Len() int { return len(b.data) }

// Cap returns the size of the batch's buffer in bytes.
func (b *Batch) Cap() int { return cap(b.data) }

// Publishes returns how many publishes the batch holds.
func (b *Batch) Publishes() int { return b.publishes }

// Reset empties the batch and keeps its buffer.
func (b *Batch) Reset() { *b = Batch{data: b.data[:0]} }

func (b *Batch) add(op byte, values ...uint64) {
	b.data = append(b.data, op)
	for _, v := range values {
		b.data = codec.AppendUint(b.data, v)
	}
}

func (b *Batch) addCoded(code func(*codec.Coder)) {
	c := codec.Coder{Out: b.data}
	code(&c)
	b.data = c.Out
}

// Publish enqueues a message on each of the queues. One that no longer exists is
// skipped. If any refuses, a Refused event names the publish's index in the batch.
func (b *Batch) Publish(queues []ID, m *Message) {
	data := codec.AppendUint(append(b.data, opPublish), uint64(len(queues)))
	for _, id := range queues {
		data = codec.AppendUint(data, uint64(id))
	}
	b.data = appendSized(data, m)
	b.publishes++
}

// appendSized encodes a message in place, after four bytes of its length.
func appendSized(data []byte, m *Message) []byte {
	start := len(data) + 4
	data = m.Append(append(data, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(data[start-4:], uint32(len(data)-start))
	return data
}

func readSized(in *codec.Reader) []byte {
	length := in.Take(4)
	if length == nil {
		return nil
	}
	return in.Take(uint64(binary.LittleEndian.Uint32(length)))
}

// Settle ends the consumer's deliveries numbered first to last, both included.
// Numbers that it does not hold are skipped.
func (b *Batch) Settle(consumer ConsumerID, first, last uint64, outcome Outcome) {
	if b.settleEnd == len(b.data) && b.settleEnd > 0 &&
		consumer == b.settleConsumer && outcome == b.settleOutcome && first == b.settleLast+1 {
		b.data = b.data[:len(b.data)-8]
	} else {
		b.add(opSettle, uint64(consumer), uint64(outcome), first)
	}
	b.data = binary.LittleEndian.AppendUint64(b.data, last)
	b.settleEnd, b.settleConsumer, b.settleOutcome, b.settleLast = len(b.data), consumer, outcome, last
}

// Credit adds to a consumer's byte credit.
func (b *Batch) Credit(consumer ConsumerID, bytes int64) {
	b.add(opCredit, uint64(consumer), uint64(bytes))
}

// Close ends a consumer or get whose channel is gone. Its deliveries numbered up to
// seen take the outcome, and later ones, which no client saw, go back Untouched.
// The reply's status is Deleting if an auto-delete queue lost its last consumer.
func (b *Batch) Close(request RequestID, consumer ConsumerID, seen uint64, outcome Outcome) {
	b.add(opClose, uint64(request), uint64(consumer), seen, uint64(outcome))
}

// ReadAhead lets a consumer hold that many messages beyond its prefetch, for its node
// to pass on as acks arrive. A queue whose order or length they would upset ignores it.
func (b *Batch) ReadAhead(consumer ConsumerID, messages uint32) {
	b.add(opReserve, uint64(consumer), uint64(messages))
}

// Recall ends a consumer's reserve: its deliveries after seen go back Untouched. The
// reply comes after the last of those, and before any new one.
func (b *Batch) Recall(request RequestID, consumer ConsumerID, seen uint64) {
	b.add(opRecall, uint64(request), uint64(consumer), seen)
}

// RecallReadAhead replies Unfinished until no message of the queue waits on a consumer's
// node, in a reserve or behind a global prefetch. It needs feature.Safekeeping.
func (b *Batch) RecallReadAhead(request RequestID, id ID) {
	b.add(opRecallReadAhead, uint64(request), uint64(id))
}

// Configure creates the queue, or updates it if version is above its own.
func (b *Batch) Configure(id ID, version uint64, config *Config) {
	if !config.DefaultLimit && config.VHostBorn == 0 {
		b.add(opConfigure, uint64(id), version)
		b.addCoded(config.code)
		return
	}
	b.add(opConfigureSafekeeping, uint64(id), version)
	b.addCoded(config.code)
	b.addCoded(config.codeSafekeeping)
}

// Consume starts a consumer. The reply comes before its first delivery.
func (b *Batch) Consume(request RequestID, consumer ConsumerID, s *Subscription) {
	b.add(opConsume, uint64(request), uint64(consumer))
	b.addCoded(s.code)
}

// Get delivers the next message, if there is one, to a consumer that ends when it
// is settled. The reply comes after the delivery, and its status is Empty without one,
// or Unfinished if there may be one.
func (b *Batch) Get(request RequestID, consumer ConsumerID, s *Subscription) {
	b.add(opGet, uint64(request), uint64(consumer))
	b.addCoded(s.code)
}

// Take is a get of those of the named messages that are in a state, Ready or Parked, also from
// a paused queue. Reply.Count says how many were delivered. The caller bounds their size.
// Whatever it does not ack goes back as it was. Parked needs feature.Safekeeping.
func (b *Batch) Take(request RequestID, consumer ConsumerID, id ID, state State, messages []MessageID) {
	op := byte(opTake)
	if state == Parked {
		op = opTakeParked
	}
	b.add(op, uint64(request), uint64(consumer), uint64(id))
	b.addCoded(func(c *codec.Coder) { codeMessageIDs(c, &messages) })
}

func codeMessageIDs(c *codec.Coder, ids *[]MessageID) {
	codec.List(c, ids, func(id *MessageID) { codec.Uints(c, id) })
}

// Cancel stops deliveries to a consumer, which can still settle what it holds. The
// reply comes after its last delivery, with a status as for Close.
func (b *Batch) Cancel(request RequestID, consumer ConsumerID) {
	b.add(opCancel, uint64(request), uint64(consumer))
}

// SetPool changes the PoolPrefetch of a pool that has consumers; 0 is no bound.
func (b *Batch) SetPool(pool uint64, prefetch uint32) {
	b.add(opSetPool, pool, uint64(prefetch))
}

// Inspect replies with a queue's counts. With use set, it restarts the x-expires clock.
func (b *Batch) Inspect(request RequestID, id ID, use bool) {
	b.add(opInspect, uint64(request), uint64(id))
	b.data = codec.AppendBool(b.data, use)
}

// Purge removes all messages that no consumer holds, and replies with their Count.
// It replies Unfinished until the reserves, and what a Take has lent, are back.
func (b *Batch) Purge(request RequestID, id ID) {
	b.add(opPurge, uint64(request), uint64(id))
}

// Seal prepares a conditional delete. It replies InUse or NotEmpty, or else dooms the
// queue, which then takes no more consumers or messages.
func (b *Batch) Seal(request RequestID, id ID, ifUnused, ifEmpty bool) {
	b.add(opSeal, uint64(request), uint64(id))
	b.data = codec.AppendBool(codec.AppendBool(b.data, ifUnused), ifEmpty)
}

// Delete removes a queue, ends its consumers, and replies with the Count of its
// ready messages. Dead letters already on their way are still forwarded.
func (b *Batch) Delete(request RequestID, id ID) {
	b.add(opDelete, uint64(request), uint64(id))
}

// Remove deletes one ready, delayed or parked message. It replies Empty if there is no
// such message, and InUse if a consumer holds it.
func (b *Batch) Remove(request RequestID, id ID, message MessageID) {
	b.add(opRemove, uint64(request), uint64(id), uint64(message))
}

// Sync changes nothing. Its reply says that all commands before it are committed, which on a
// durable classic queue means fsynced, as acks otherwise are not.
func (b *Batch) Sync(request RequestID, id ID) { b.Remove(request, id, math.MaxInt64) }

// streamCommand carries a command that only streams know.
func (b *Batch) streamCommand(request RequestID, id ID, command []byte) {
	b.add(opStream, uint64(request), uint64(id))
	b.data = codec.AppendBytes(b.data, command)
}
