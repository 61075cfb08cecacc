package meter

import (
	"time"

	"github.com/warrenmq/warren/internal/disk"
)

// TimeSyncs returns a file system whose files report each Sync to n.Fsync.
func (n *Node) TimeSyncs(fs disk.FS) disk.FS { return timedFS{fs, &n.Fsync} }

type timedFS struct {
	disk.FS
	latency *Latency
}

func (t timedFS) Open(path string) (disk.File, error)   { return t.wrap(t.FS.Open(path)) }
func (t timedFS) Create(path string) (disk.File, error) { return t.wrap(t.FS.Create(path)) }

func (t timedFS) wrap(file disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	return timedFile{file, t.latency}, nil
}

type timedFile struct {
	disk.File
	latency *Latency
}

func (t timedFile) Sync() error {
	start := time.Now()
	err := t.File.Sync()
	t.latency.Observe(time.Since(start))
	return err
}
