package cluster

import "github.com/warrenmq/warren/internal/disk"

// untilRoom repeats a step for as long as it finds the disk full. The step must leave
// behind no more than a crash could.
func (c *Cluster) untilRoom(step func() error) error {
	return disk.UntilRoom(c.ctx, c.log, "a change to the data directory", step)
}

func (c *Cluster) updateIdentity(change func(*identity)) error {
	return c.untilRoom(func() error { return c.identity.update(change) })
}
