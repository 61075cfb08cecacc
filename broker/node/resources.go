package node

import (
	"cmp"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/host"
	"github.com/warrenmq/warren/internal/settings"
)

// largestTails is the most memory that is worth spending on messages that are not yet written.
const largestTails = 16 << 20

// shareResources sizes the node's budget by its memory and by its limit on open files.
func shareResources(s *settings.Settings) error {
	s.Budget.Resize(s.TotalMemory())
	// The lanes' cache and their outlines each take half as much as their tails.
	s.Storage.MemoryBytes = cmp.Or(s.Storage.MemoryBytes, min(largestTails, s.Budget.Pool(budget.Lanes).Limit()/2))
	open, limit := host.OpenFiles()
	if s.StatedOpenFiles > 0 {
		open, limit = 0, s.StatedOpenFiles
	}
	descriptors, err := budget.ShareDescriptors(limit, open, max(0, len(s.Cluster.Peers)-1))
	if err != nil {
		return err
	}
	s.Budget.Sockets().SetDescriptors(descriptors)
	// The rest of storage's share is for the files that are in use when another must be opened.
	s.FS = disk.LimitHandles(s.FS, descriptors.Storage*3/4)
	return nil
}
