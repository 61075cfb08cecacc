package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Result is what applying an entry asks of the caller. It is valid until the next Apply.
type Result struct {
	// NeedsSync says that these reports, and so all later ones, must wait until the
	// entry is on disk. It matters on a local shard: Raft applies nothing earlier.
	NeedsSync bool
	// Reports and Notices are empty unless the machine is leading.
	Reports []wire.Outgoing
	Notices []Notice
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
	// GroupOvertaken says that retention removed messages which a consumer group had yet
	// to get. Count says how many times.
	GroupOvertaken
	// DeduplicationRefused says that Count messages were refused for want of room for their keys.
	DeduplicationRefused
	// StateRefused says that Count messages were refused for want of memory for their schedule, TTL or
	// compaction key.
	StateRefused
	// StateThrottled says that the queue has delivered no new message, Count times, for want of memory for
	// more retries, blocked messages or parked ones.
	StateThrottled
)

// Notice tells the leader's node of work or news. Notices are lost with the leader,
// so a new one looks at Machine.Queues and Machine.Outboxes.
type Notice struct {
	Kind        NoticeKind
	Queue       wire.ID
	VHost, Name string
	DelayQueue  bool
	Reason      message.Reason
	Count       int
}
