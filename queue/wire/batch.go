package wire

import (
	"encoding/binary"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
)

// The first byte of each command. The numbers are stored: only add to them.
const (
	OpPublish = iota + 1
	OpSettle
	OpCredit
	OpClose
	OpConfigure
	OpConsume
	OpGet
	OpTake
	OpCancel
	OpSetPool
	OpInspect
	OpPurge
	OpSeal
	OpDelete
	OpRemove
	OpStream
	OpYield
	OpReadAhead
	OpRecall
	OpImport
	// From feature.Safekeeping on.
	OpRaiseLevel
	OpConfigureSafekeeping
	OpOffer
	OpForwarded
	OpTakeParked
	OpRecallReadAhead
	OpAskForRoom
	OpSync
	OpOfferToMany
	OpLimitState
	OpPoll
	OpPollMore
	OpUnlessRefused
)

// Batch is a list of commands from one node. The zero value is empty.
type Batch struct {
	// Level is the feature level that the shard will have when it applies the next command.
	// It picks the encoding of messages and of Sync. Zero stands for the first level.
	Level feature.Level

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

// Append adds the commands of a batch that has no publishes.
func (b *Batch) Append(other *Batch) { b.data = append(b.data, other.data...) }

func (b *Batch) add(op byte, values ...uint64) {
	b.data = codec.AppendUints(append(b.data, op), values...)
}

func (b *Batch) addCoded(code func(*codec.Coder)) {
	c := codec.Coder{Out: b.data}
	code(&c)
	b.data = c.Out
}

// RaiseLevel moves the shard to a feature level, unless it is there already. Every member
// of the cluster must support the level. An epoch sends it before any command of that level.
func (b *Batch) RaiseLevel(level feature.Level) {
	b.add(OpRaiseLevel, uint64(level))
}

// Publish enqueues a message on each of the queues. One that no longer exists is
// skipped. If any refuses, a Refused event names the publish's index in the batch.
func (b *Batch) Publish(queues []ID, m *message.Message) {
	data := codec.AppendUint(append(b.data, OpPublish), uint64(len(queues)))
	for _, id := range queues {
		data = codec.AppendUint(data, uint64(id))
	}
	b.data = data
	b.addMessage(m)
	b.publishes++
}

// addMessage encodes a message in place, after four bytes of its length.
func (b *Batch) addMessage(m *message.Message) {
	start := len(b.data) + 4
	b.data = m.Append(append(b.data, 0, 0, 0, 0), b.Level)
	binary.LittleEndian.PutUint32(b.data[start-4:], uint32(len(b.data)-start))
}

// ReadSized returns the next encoded message of a publish or an offer.
func ReadSized(in *codec.Reader) []byte {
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
		b.add(OpSettle, uint64(consumer), uint64(outcome), first)
	}
	b.data = binary.LittleEndian.AppendUint64(b.data, last)
	b.settleEnd, b.settleConsumer, b.settleOutcome, b.settleLast = len(b.data), consumer, outcome, last
}

// Credit adds to a consumer's byte credit.
func (b *Batch) Credit(consumer ConsumerID, bytes int64) {
	b.add(OpCredit, uint64(consumer), uint64(bytes))
}

// Close ends a consumer or get whose channel is gone. Its deliveries numbered up to
// seen take the outcome, and later ones, which no client saw, go back Untouched.
// The reply's status is Deleting if an auto-delete queue lost its last consumer.
func (b *Batch) Close(request RequestID, consumer ConsumerID, seen uint64, outcome Outcome) {
	b.add(OpClose, uint64(request), uint64(consumer), seen, uint64(outcome))
}

// UnlessRefused adds the commands of a batch that has no publishes. They are skipped if a queue has
// refused any of so many last publishes. It needs feature.Safekeeping.
func (b *Batch) UnlessRefused(publishes int, other *Batch) {
	b.add(OpUnlessRefused, uint64(publishes), uint64(other.Len()))
	b.Append(other)
}

// LongestReadAhead is how long, in milliseconds, a message may wait on a node and still be passed on.
const LongestReadAhead = 1000

// ReadAhead lets a consumer hold that many messages beyond its prefetch, for its node
// to pass on as acks arrive. The queue asks for them back if they would upset its order or length.
func (b *Batch) ReadAhead(consumer ConsumerID, messages uint32) {
	b.add(OpReadAhead, uint64(consumer), uint64(messages))
}

// Recall ends a consumer's read-ahead: its deliveries after seen go back Untouched. The
// reply comes after the last of those, and before any new one.
func (b *Batch) Recall(request RequestID, consumer ConsumerID, seen uint64) {
	b.add(OpRecall, uint64(request), uint64(consumer), seen)
}

// RecallReadAhead replies Unfinished until no message of the queue waits on a consumer's
// node, as read-ahead or behind a global prefetch. It needs feature.Safekeeping.
func (b *Batch) RecallReadAhead(request RequestID, id ID) {
	b.add(OpRecallReadAhead, uint64(request), uint64(id))
}

// Configure creates the queue, or updates it if version is above its own.
func (b *Batch) Configure(id ID, version uint64, config *Config) {
	if !config.DefaultLimit && config.VHostBorn == 0 {
		b.add(OpConfigure, uint64(id), version)
		b.addCoded(config.Code)
		return
	}
	b.add(OpConfigureSafekeeping, uint64(id), version)
	b.addCoded(config.Code)
	b.addCoded(config.CodeSafekeeping)
}

// Consume starts a consumer. The reply comes before its first delivery.
func (b *Batch) Consume(request RequestID, consumer ConsumerID, s *Subscription) {
	b.add(OpConsume, uint64(request), uint64(consumer))
	b.addCoded(s.Code)
}

// Get delivers the next message, if there is one, to a consumer that ends when it
// is settled. The reply comes after the delivery, and its status is Empty without one,
// or Unfinished if there may be one.
func (b *Batch) Get(request RequestID, consumer ConsumerID, s *Subscription) {
	b.add(OpGet, uint64(request), uint64(consumer))
	b.addCoded(s.Code)
}

// Poll starts a consumer that fetches messages ahead of a client's gets, at first s.Prefetch of them
// within s.Credit bytes. It lasts until its Recall. The reply comes after the deliveries, and has
// their Count, or the status InUse if the queue cannot be polled so. It needs feature.Safekeeping.
func (b *Batch) Poll(request RequestID, consumer ConsumerID, s *Subscription) {
	b.add(OpPoll, uint64(request), uint64(consumer))
	b.addCoded(s.Code)
}

// PollMore says which delivery the client got last, and fetches as Poll does.
func (b *Batch) PollMore(request RequestID, consumer ConsumerID, sent uint64, messages uint32, bytes int64) {
	b.add(OpPollMore, uint64(request), uint64(consumer), sent, uint64(messages), uint64(bytes))
}

// Take is a get of those of the named messages that are in a state, Ready or Parked, also from
// a paused queue. Reply.Count says how many were delivered. The caller bounds their size.
// Whatever it does not ack goes back as it was. Parked needs feature.Safekeeping.
func (b *Batch) Take(request RequestID, consumer ConsumerID, id ID, state State, messages []MessageID) {
	op := byte(OpTake)
	if state == Parked {
		op = OpTakeParked
	}
	b.add(op, uint64(request), uint64(consumer), uint64(id))
	b.addCoded(func(c *codec.Coder) { CodeMessageIDs(c, &messages) })
}

// CodeMessageIDs writes or reads the list of Batch.Take.
func CodeMessageIDs(c *codec.Coder, ids *[]MessageID) {
	codec.List(c, ids, func(id *MessageID) { codec.Uints(c, id) })
}

// Cancel stops deliveries to a consumer, which can still settle what it holds. The
// reply comes after its last delivery, with a status as for Close.
func (b *Batch) Cancel(request RequestID, consumer ConsumerID) {
	b.add(OpCancel, uint64(request), uint64(consumer))
}

// SetPool changes the PoolPrefetch of a pool that has consumers; 0 is no bound.
func (b *Batch) SetPool(pool uint64, prefetch uint32) {
	b.add(OpSetPool, pool, uint64(prefetch))
}

// Inspect replies with a queue's counts, and from feature.Safekeeping on with the Count of all its
// deliveries to consumers. With use set, it restarts the x-expires clock.
func (b *Batch) Inspect(request RequestID, id ID, use bool) {
	b.add(OpInspect, uint64(request), uint64(id))
	b.data = codec.AppendBool(b.data, use)
}

// Purge removes all messages that no consumer holds, and replies with their Count.
// It replies Unfinished until all read-ahead, and what a Take has lent, are back.
func (b *Batch) Purge(request RequestID, id ID) {
	b.add(OpPurge, uint64(request), uint64(id))
}

// Seal prepares a conditional delete. It replies InUse or NotEmpty, or else starts deleting the
// queue, which then takes no more consumers or messages.
func (b *Batch) Seal(request RequestID, id ID, ifUnused, ifEmpty bool) {
	b.add(OpSeal, uint64(request), uint64(id))
	b.data = codec.AppendBool(codec.AppendBool(b.data, ifUnused), ifEmpty)
}

// Delete removes a queue, ends its consumers, and replies with the Count of its
// ready messages. Dead letters already on their way are still forwarded.
func (b *Batch) Delete(request RequestID, id ID) {
	b.add(OpDelete, uint64(request), uint64(id))
}

// Remove deletes one ready, delayed or parked message. It replies Empty if there is no
// such message, and InUse if a consumer holds it.
func (b *Batch) Remove(request RequestID, id ID, which MessageID) {
	b.add(OpRemove, uint64(request), uint64(id), uint64(which))
}

// Sync changes nothing. Its reply says that all commands before it are committed, which on a
// durable classic queue means fsynced, as acks otherwise are not.
func (b *Batch) Sync(request RequestID, id ID) {
	if b.Level >= feature.Safekeeping {
		b.add(OpSync, uint64(request), uint64(id))
		return
	}
	// The first level has no such command. It does answer an import only once that is on
	// disk, and an import of no messages has no other effect.
	b.Import(request, id, StartExportBatch(ExportLabel{}))
}

// Yield answers Deactivated, once the reader has stopped.
func (b *Batch) Yield(consumer ConsumerID) { b.add(OpYield, uint64(consumer)) }

// Import adds an export batch's messages to a queue of the kind that exported it, with their times
// and counts, and regardless of its limits. Those that were held count as given back.
// Reply.Count says how many of a stream's found their offset taken, and got a later one, or
// from feature.Safekeeping on how many of a queue's were parked so that none is evicted.
// With an origin, Reply.Data holds the next offset that is wanted from it, as a varint.
// An ExportBatch from another broker keeps to the limits instead, and Reply.Data holds a Receipt.
// An export batch that is malformed, or is for another kind of queue, is Unsupported and changes nothing.
func (b *Batch) Import(request RequestID, id ID, batch []byte) {
	b.add(OpImport, uint64(request), uint64(id))
	b.data = codec.AppendBytes(b.data, batch)
}
