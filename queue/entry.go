package queue

import "github.com/warrenmq/warren/internal/codec"

// An entry is what a shard logs and a Machine applies. Items delimit themselves,
// so a leader only concatenates what nodes send it.
//
//	entry:  version | time in Unix ms | item...
//	item:   kind u8 | node | session | sequence | last event seen | commands length+bytes
const entryVersion = 1

// The kinds of item. The numbers are stored: only add to them.
const (
	itemBatch = iota + 1
	itemResume
	itemEndSession
	itemRecovered
	itemQuiesce
	// From feature.Safekeeping on.
	itemNewLeader
)

// Session is one node's conversation with one shard. A node's later session has a
// higher ID, also across restarts, and its first item ends the earlier one.
type Session struct {
	Node, ID uint64
}

// StartEntry begins an entry. With no items it only lets time pass.
func StartEntry(dst []byte, nowMillis int64) []byte {
	return codec.AppendInt(codec.AppendUint(dst, entryVersion), nowMillis)
}

func appendItem(dst []byte, kind byte, s Session, sequence, seen uint64, commands []byte) []byte {
	dst = append(dst, kind)
	for _, v := range [...]uint64{s.Node, s.ID, sequence, seen} {
		dst = codec.AppendUint(dst, v)
	}
	return codec.AppendBytes(dst, commands)
}

// AppendBatch adds a batch. Sequences count from 1 in each session; seen is the
// number of the last event that the node has handled.
func AppendBatch(dst []byte, s Session, sequence, seen uint64, b *Batch) []byte {
	return appendItem(dst, itemBatch, s, sequence, seen, b.data)
}

// AppendResume asks for a report with every event after seen. Applied is the last
// sequence that the node knows to be applied. It also opens a new session.
func AppendResume(dst []byte, s Session, applied, seen uint64) []byte {
	return appendItem(dst, itemResume, s, applied, seen, nil)
}

// AppendEndSession gives up on a silent node: what its consumers hold is requeued.
func AppendEndSession(dst []byte, s Session) []byte {
	return appendItem(dst, itemEndSession, s, 0, 0, nil)
}

// AppendRecovered must be the first item after a local shard has replayed its log.
// It ends all sessions, drops what is transient, and flags as redelivered whatever
// a lost tail of the log may have delivered.
func AppendRecovered(dst []byte) []byte {
	return appendItem(dst, itemRecovered, Session{}, 0, 0, nil)
}

// AppendQuiesce records in a local shard's log that nothing was delivered but what
// the log shows, so that a restart flags no more than that. See Machine.Quiet.
func AppendQuiesce(dst []byte) []byte {
	return appendItem(dst, itemQuiesce, Session{}, 0, 0, nil)
}

// AppendNewLeader must be a leader's first item. It restarts every x-expires clock, since nobody
// could use a queue while the shard had no leader. It needs feature.Safekeeping.
func AppendNewLeader(dst []byte) []byte {
	return appendItem(dst, itemNewLeader, Session{}, 0, 0, nil)
}

// Result is what applying an entry asks of the caller. It is valid until the next Apply.
type Result struct {
	// NeedsSync says that these reports, and so all later ones, must wait until the
	// entry is on disk. It matters on a local shard: Raft applies nothing earlier.
	NeedsSync bool
	// Reports and Notices are empty unless the machine is leading.
	Reports []Outgoing
	Notices []Notice
}

// Outgoing is an encoded Report and the node that it is for.
type Outgoing struct {
	Node uint64
	Data []byte
}

// NoticeKind says what a Notice is about.
type NoticeKind uint8

// The kinds of Notice.
const (
	// QueueDeleting asks for the queue to be deleted: it expired, was sealed, or lost
	// its last consumer.
	QueueDeleting NoticeKind = iota + 1
	// OutboxWaiting says that the queue's outbox has messages and no consumer.
	OutboxWaiting
	// MessagesDropped says that Count messages died for Reason with nowhere to go.
	MessagesDropped
	// DeduplicationFull says that Count keys were forgotten before their window ended.
	DeduplicationFull
	// QueueCreated says that a node first used the queue, perhaps with an outdated Config.
	QueueCreated
	// MessagesParked says that Count messages were parked for Reason.
	MessagesParked
)

// Notice tells the leader's node of work or news. Notices are lost with the leader,
// so a new one looks at Machine.Queues and Machine.Outboxes.
type Notice struct {
	Kind        NoticeKind
	Queue       ID
	VHost, Name string
	DelayQueue  bool
	Reason      Reason
	Count       int
}
