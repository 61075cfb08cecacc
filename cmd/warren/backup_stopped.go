package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/disk"
)

// stoppedBackup is a backup that is made from a stopped node's directory as it is read.
type stoppedBackup struct {
	*io.PipeReader
	done chan error
}

// readStopped sets gaps to what the file lacks, by the time that it is closed.
func readStopped(ctx context.Context, target *apiclient.Target, gaps *[]string) (io.ReadCloser, error) {
	dir, err := openStopped(target, disk.ReadOnlyOS{})
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	b := stoppedBackup{r, make(chan error, 1)}
	go func() {
		damage, err := dir.Backup(ctx, w, time.Now())
		*gaps = append(dir.Gaps(), damage...)
		_ = w.CloseWithError(err) // It never fails.
		b.done <- dir.Close()
	}()
	return b, nil
}

func (b stoppedBackup) Close() error { return errors.Join(b.PipeReader.Close(), <-b.done) }
