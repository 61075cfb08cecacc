package meter

import "github.com/warrenmq/warren/internal/disk"

// TimeSyncs returns a file system whose files report each Sync to n.Fsync.
func (n *Node) TimeSyncs(fs disk.FS) disk.FS { return disk.TimeSyncs(fs, n.Fsync.Observe) }
