package admin

import (
	"context"
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

// Transfers moves messages from one queue to another, and redrives dead letters.
type Transfers interface {
	// StartTransfer returns once the transfer has ended or wait has passed. It goes on after ctx ends.
	StartTransfer(ctx context.Context, by Actor, spec TransferSpec, wait time.Duration) (Transfer, error)
	// Transfers lists a queue's recent transfers, the newest first.
	Transfers(ctx context.Context, by Actor, queue Ref) ([]Transfer, error)
	CancelTransfer(ctx context.Context, by Actor, queue Ref, id string) error
}

// TransferSpec starts a move or, without a Destination, a redrive.
type TransferSpec struct {
	Queue       Ref
	Destination string
	// States says which messages it takes: Ready, Parked or both.
	States wire.State
	// IDs names the messages. If it is nil, Count takes the first so many, or with 0 all.
	IDs   []wire.MessageID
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
