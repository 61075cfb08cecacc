package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
)

const (
	// garbageFloor may always gather between collections. A node's live heap is small,
	// and would otherwise be collected hundreds of times a second under load.
	garbageFloor = 16 << 20
	// startingFactor spaces out collections while a node loads what it is going to keep.
	startingFactor = 6

	// A node is quiet when it allocates less than quietBytes in a restInterval.
	restInterval = 4 * clock.Beat
	quietBytes   = 1 << 20
	// worthReturning is the least growth that a quiet node collects for.
	worthReturning = 8 << 20
)

// collector steers Go's garbage collector in a process that is only a broker.
type collector struct {
	serving atomic.Bool
	stopped chan struct{}
}

// startCollector leaves alone what GOGC or GOMEMLIMIT sets.
func startCollector(watermark settings.Threshold, total int64) *collector {
	// The limit lies above the watermark: a collector that is working flat out
	// would slow the consumers, who are the way out of an alarm.
	if total > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit((min(watermark.Of(total), total) + total) / 2)
	}
	c := &collector{stopped: make(chan struct{})}
	if os.Getenv("GOGC") == "" {
		c.pace(100)
		go c.returnMemoryWhenQuiet()
	}
	return c
}

func (c *collector) stop() { close(c.stopped) }

// pace sets how much garbage may gather, now and after each collection. Message bytes
// cost a collection next to nothing, so they earn little; a large topology is all
// pointers, and earns more.
func (c *collector) pace(percent uint64) {
	select {
	case <-c.stopped:
		return
	default:
	}
	read := readMetrics("/gc/heap/live:bytes", "/gc/scan/heap:bytes")
	live := max(read[0], garbageFloor/4) // Go treats a smaller heap as this size.
	pointers := min(read[1], read[0])
	if !c.serving.Load() {
		pointers *= startingFactor
	}
	wanted := 100 * (garbageFloor + live/2 + pointers) / live
	if wanted > percent+percent/8 || wanted < percent-percent/8 { // A change stops the world.
		percent = wanted
		debug.SetGCPercent(int(percent))
	}
	runtime.AddCleanup(new(*byte), c.pace, percent)
}

// returnMemoryWhenQuiet gives the system back what a burst of work has left. Go
// itself would keep that for minutes.
func (c *collector) returnMemoryWhenQuiet() {
	allocated, settled := readHeap()
	for {
		select {
		case <-time.After(clock.UntilBeat(restInterval)):
		case <-c.stopped:
			return
		}
		before := allocated
		var held uint64
		allocated, held = readHeap()
		if allocated-before < quietBytes && held > settled+max(worthReturning, settled/4) {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			_, held = readHeap()
			settled = held
		}
		settled = min(settled, held)
	}
}

// readHeap returns the bytes ever allocated, and those that the process holds now.
func readHeap() (allocated, held uint64) {
	read := readMetrics("/gc/heap/allocs:bytes", "/memory/classes/total:bytes", "/memory/classes/heap/released:bytes")
	return read[0], read[1] - read[2]
}

func readMetrics(names ...string) []uint64 {
	samples, values := make([]metrics.Sample, len(names)), make([]uint64, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for i := range samples {
		values[i] = samples[i].Value.Uint64()
	}
	return values
}
