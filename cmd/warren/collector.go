package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/host"
	"github.com/warrenmq/warren/internal/settings"
)

const (
	// Between collections, garbage may grow to garbageFloor plus garbagePercent of the
	// live heap. That heap is small, and without a floor would be collected hundreds
	// of times a second under load.
	garbageFloor   = 16 << 20
	garbagePercent = 50

	// A node is quiet when it allocates less than quietBytes in a restInterval.
	restInterval = 4 * clock.Beat
	quietBytes   = 1 << 20
	// worthReturning is the least growth that a quiet node collects for.
	worthReturning = 8 << 20
)

// tuneCollector sets up Go's garbage collector for a process that is only a
// broker, unless GOGC or GOMEMLIMIT does. That lasts until release is called.
func tuneCollector(watermark settings.Threshold) (release func()) {
	// The limit lies above the watermark: a collector that is working flat out
	// would slow the consumers, who are the way out of an alarm.
	if total := host.TotalMemory(); total > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit((min(watermark.Of(total), total) + total) / 2)
	}
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	debug.SetGCPercent(garbagePercent)
	floor := make([]byte, garbageFloor*100/garbagePercent) // Never touched, so never resident.
	stop := make(chan struct{})
	go returnMemoryWhenQuiet(stop)
	return func() {
		close(stop)
		runtime.KeepAlive(floor)
	}
}

// returnMemoryWhenQuiet gives the system back what a burst of work has left. Go
// itself would keep that for minutes, and the memory alarm would count it.
func returnMemoryWhenQuiet(stop <-chan struct{}) {
	allocated, settled := readHeap()
	for {
		select {
		case <-time.After(clock.UntilBeat(restInterval)):
		case <-stop:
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
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
}
