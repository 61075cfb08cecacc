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
	// ImportMigration imports the definitions of a broker whose place this cluster takes. Unlike
	// an import, it removes the default user, and no message that a queue already holds.
	ImportMigration(ctx context.Context, file []byte, o MigrationOptions) (MigrationReport, error)
	// ImportMessages returns once the queue has stored as much of a wire.ExportBatch as fits.
	ImportMessages(ctx context.Context, queue Ref, batch []byte) (Imported, error)
}

// MigrationOptions say how another broker's definitions are taken over.
type MigrationOptions struct {
	DryRun bool
	// OlderNackRule is for RabbitMQ 4.2 and older, where a nack with requeue is a failure.
	OlderNackRule bool
}

// MigrationReport says what became of another broker's definitions.
type MigrationReport struct {
	ImportReport
	// Notes name what was done beyond them.
	Notes []string `json:"notes"`
}

// RestoreReport says what a restore loaded.
type RestoreReport struct {
	MigrationReport
	Messages int64 `json:"messages"`
	TakenAt  int64 `json:"taken_at"`
}

// Imported answers an export batch. Its fields are those of wire.Receipt.
type Imported struct {
	Stored     uint64 `json:"stored"`
	Room       int64  `json:"room"`
	RoomBytes  int64  `json:"room_bytes"`
	NextOffset uint64 `json:"next_offset"`
	Last       Mark   `json:"last"`
	Displaced  uint64 `json:"displaced"`
	Unplaced   uint64 `json:"unplaced"`
}

// Mark is a wire.Mark.
type Mark struct {
	Offset   uint64 `json:"offset"`
	Time     uint64 `json:"time"`
	Checksum uint64 `json:"checksum"`
}
