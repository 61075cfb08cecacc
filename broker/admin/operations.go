package admin

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue"
)

// Operations looks into queues and repairs them.
type Operations interface {
	// Browse changes nothing.
	Browse(ctx context.Context, by Actor, queue Ref, query BrowseQuery) (BrowsePage, error)
	// RemoveMessage returns ErrHeld for a message that a consumer has.
	RemoveMessage(ctx context.Context, by Actor, queue Ref, id queue.MessageID) error
	PauseQueue(ctx context.Context, by Actor, queue Ref, paused bool) error
	TestRoute(by Actor, exchange Ref, key string, headers amqp.Table) (RouteTest, error)

	// StartTransfer returns once the transfer has ended or wait has passed. It goes on after ctx ends.
	StartTransfer(ctx context.Context, by Actor, spec TransferSpec, wait time.Duration) (Transfer, error)
	// Transfers lists a queue's recent transfers, the newest first.
	Transfers(ctx context.Context, by Actor, queue Ref) ([]Transfer, error)
	CancelTransfer(ctx context.Context, by Actor, queue Ref, id string) error
}

// ErrHeld says that a message is with a consumer.
var ErrHeld = errors.New("a consumer holds the message")

// BrowseQuery picks a page of a queue's messages.
type BrowseQuery struct {
	States queue.State
	// Group, unless empty, is the one group of a stream whose parked messages are wanted.
	Group string
	From  queue.MessageID
	// Start, unless nil, stands in for From on a stream.
	Start *queue.Start
	Limit int
	// Contains is looked for in the body, the routing key and the properties.
	Contains string
	// Truncate bounds the bytes returned of each body.
	Truncate int
}

// BrowsePage answers a BrowseQuery. If More is set, a query from Next goes on.
type BrowsePage struct {
	Items   []Browsed
	Next    queue.MessageID
	More    bool
	Scanned int
	Stream  bool
}

// Browsed is a message where it lies. Times are Unix milliseconds.
type Browsed struct {
	Message
	ID    queue.MessageID
	State queue.State
	// ParkedFor says why a queue has parked it.
	ParkedFor    string
	Arrived, Due int64
	// Size is that of the whole body.
	Size int
}

// TransferSpec starts a move or, without a Destination, a redrive.
type TransferSpec struct {
	Queue       Ref
	Destination string
	// States says which messages it takes: Ready, Parked or both.
	States queue.State
	// IDs names the messages. If it is nil, Count takes the first so many, or with 0 all.
	IDs   []queue.MessageID
	Count int64
}

// The states of a Transfer.
const (
	TransferRunning   = "running"
	TransferDone      = "done"
	TransferCancelled = "cancelled"
	TransferFailed    = "failed"
)

// Transfer is the progress of a move or a redrive.
type Transfer struct {
	ID          string `json:"id"`
	Kind        string `json:"kind"`
	VHost       string `json:"vhost"`
	Queue       string `json:"queue"`
	Destination string `json:"destination,omitempty"`
	User        string `json:"user"`
	Node        string `json:"node"`
	State       string `json:"state"`
	Error       string `json:"error,omitempty"`
	Total       int64  `json:"total"`
	Moved       int64  `json:"moved"`
	// Skipped messages were not moved, for the reasons in Problems.
	Skipped   int64             `json:"skipped"`
	Problems  []TransferProblem `json:"problems"`
	StartedAt int64             `json:"started_at"`
	EndedAt   int64             `json:"ended_at,omitempty"`
}

// TransferProblem is why some messages were not moved.
type TransferProblem struct {
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
}

// RouteTest is where a message would go.
type RouteTest struct {
	Routed   bool        `json:"routed"`
	Queues   []string    `json:"queues"`
	Bindings []Binding   `json:"bindings"`
	Steps    []RouteStep `json:"steps"`
}

// RouteStep is one thing that an exchange would do.
type RouteStep struct {
	Exchange string `json:"exchange"`
	// Action is "binding", "alternate" or "delay".
	Action    string   `json:"action"`
	Binding   *Binding `json:"binding,omitempty"`
	Alternate string   `json:"alternate,omitempty"`
}
