package admin

import (
	"context"
	"io"
)

// Backups carries a cluster's contents out and in. It checks no permission pattern.
type Backups interface {
	// Backup checks that every queue can be read, and returns what writes the file.
	Backup(ctx context.Context) (write func(io.Writer) error, err error)
	// CheckRestorable refuses unless the cluster is empty.
	CheckRestorable() error
	// Restore changes nothing until it has read and checked the whole file.
	Restore(ctx context.Context, file io.Reader) (RestoreReport, error)
	// ImportMessages returns once the queue has stored a queue.Parcel.
	ImportMessages(ctx context.Context, queue Ref, parcel []byte) (Imported, error)
}

// RestoreReport says what a restore loaded.
type RestoreReport struct {
	ImportReport
	Messages int64 `json:"messages"`
	TakenAt  int64 `json:"taken_at"`
}

// Imported answers a parcel that has an origin.
type Imported struct {
	// NextOffset is the first of the origin's that the stream lacks.
	NextOffset uint64 `json:"next_offset"`
	// Displaced messages found their offset taken, and got a later one.
	Displaced uint64 `json:"displaced"`
}
