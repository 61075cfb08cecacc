//go:build unix

// Package rig puts a node's disk and links under the fault test's control. It
// is linked into the test and its own build of the warren command, and no other.
package rig

import (
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/chaos/network"
	"github.com/warrenmq/warren/test/crashdisk"
)

// SeedVariable holds the seed of what a power cut undoes.
const SeedVariable = "CHAOS_DISK_SEED"

// maxSyncTime gives a fault the time to fall between a write and its fsync.
const maxSyncTime = 4 * time.Millisecond

// Apply returns the settings of a node whose disk obeys SIGUSR1 and SIGUSR2.
func Apply(s settings.Settings) settings.Settings {
	seed, err := strconv.ParseUint(os.Getenv(SeedVariable), 10, 64)
	if err != nil {
		panic(err)
	}
	disk := crashdisk.New()
	SlowSyncs(disk)
	disk.ObeySignals(seed, func() { os.Exit(1) })
	s.FS = disk
	s.Cluster.Dial = network.Dialer(s.Cluster.Node)
	// Seconds of light traffic then bring spills, checkpoints and snapshot installs.
	s.Storage = settings.Storage{CheckpointBytes: 512 << 10, RetainBytes: 512 << 10, MemoryBytes: 256 << 10}
	return s
}

// SlowSyncs makes each of a disk's syncs take a moment.
func SlowSyncs(disk *crashdisk.Disk) {
	disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpSync || op == crashdisk.OpSyncDir {
			time.Sleep(rand.N(maxSyncTime))
		}
		return nil
	})
}
