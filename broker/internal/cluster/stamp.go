package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	stampPrefix = "stamp-"
	// stampInterval is how old a copy of a running node's files must be to be noticed when it is
	// written over them after a crash.
	stampInterval = time.Minute
)

// stamp names an empty file in the data directory, and says which file that was. No copy of the
// directory can bring that very file along. A copy that is written over the original could find
// it still there, so the node replaces it at each start and stop, and now and then in between.
type stamp struct {
	Name string      `json:"name"`
	File disk.FileID `json:"file"`
}

// hasForeignStamp reports whether the identity was written beside other files than these. A
// directory of the first release has no stamp, and is believed.
func (c *Cluster) hasForeignStamp() (bool, error) {
	recorded := c.identity.get().Stamp
	if recorded == nil {
		return false, nil
	}
	found, err := c.settings.FS.Identify(filepath.Join(c.settings.DataDir, recorded.Name))
	if disk.IsMissing(err) {
		return true, nil
	}
	return found != recorded.File, err
}

// renewStamp removes the old stamp only once the new one is recorded, so that no crash looks like a copy.
func (c *Cluster) renewStamp() error {
	fs, dir := c.settings.FS, c.settings.DataDir
	next, err := c.makeStamp()
	if err == nil {
		err = c.identity.update(func(id *identity) { id.Stamp = &next })
	}
	entries, listErr := fs.List(dir)
	recorded := c.identity.get().Stamp
	for _, e := range entries {
		if strings.HasPrefix(e.Name, stampPrefix) && (recorded == nil || e.Name != recorded.Name) {
			err = errors.Join(err, fs.Remove(filepath.Join(dir, e.Name)))
		}
	}
	if err = errors.Join(err, listErr); err != nil {
		return err
	}
	return fs.SyncDir(dir) // An old stamp that came back would vouch for an old copy.
}

func (c *Cluster) renewStampIfRoom() error {
	if err := c.renewStamp(); !disk.IsFull(err) {
		return err
	}
	return nil
}

func (c *Cluster) makeStamp() (s stamp, err error) {
	fs, dir := c.settings.FS, c.settings.DataDir
	s.Name = stampPrefix + rand.Text()
	file, err := fs.Create(filepath.Join(dir, s.Name))
	if err != nil {
		return s, err
	}
	if err := errors.Join(file.Sync(), file.Close(), fs.SyncDir(dir)); err != nil {
		return s, err
	}
	s.File, err = fs.Identify(filepath.Join(dir, s.Name))
	return s, err
}

func (c *Cluster) keepStampFresh(ctx context.Context) {
	for clock.Sleep(ctx, stampInterval) {
		_ = c.renewStamp() // The old one stays good, and the logs report a disk that fails.
	}
}
