package storage_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestConsumersGoOnWhenSomethingElseFillsTheDisk(t *testing.T) {
	t.Parallel()
	n := brokertest.Start(t)
	n.Declare("quorum")
	n.Declare("classic", brokertest.Classic())
	n.PublishConfirmed("quorum", "a", "b")
	n.PublishConfirmed("classic", "c", "d")
	hasBallast := func() bool {
		info, err := os.Stat(filepath.Join(n.DataDir, "ballast"))
		return err == nil && info.Size() > 0
	}
	n.Disk.SetFreeSpace(100 << 20)
	brokertest.Eventually(t, "the alarm sets space aside", hasBallast)

	// After a restart every log needs a new segment.
	n.Stop()
	n.Disk.SetFreeSpace(0)
	brokertest.Must(t, n.TryStart())
	n.WantMessages("quorum", "a", "b")
	n.WantMessages("classic", "c", "d")

	n.Disk.SetFreeSpace(10 << 30)
	brokertest.Eventually(t, "the space is given back", func() bool { return !hasBallast() })
	n.PublishConfirmed("classic", "e")
}
