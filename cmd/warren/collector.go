package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/warrenmq/warren/internal/host"
	"github.com/warrenmq/warren/internal/settings"
)

// heapFloor is garbage that may gather before each collection, on top of the
// usual share. A node's live heap is small, and would otherwise be collected
// hundreds of times a second under load.
const heapFloor = 16 << 20

// tuneCollector sets up Go's garbage collector for a process that is only a
// broker, unless GOGC or GOMEMLIMIT does. The floor lasts until release is called.
func tuneCollector(watermark settings.Threshold) (release func()) {
	// The limit lies above the watermark: a collector that is working flat out
	// would slow the consumers, who are the way out of an alarm.
	if total := host.TotalMemory(); total > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit((min(watermark.Of(total), total) + total) / 2)
	}
	var floor []byte
	if os.Getenv("GOGC") == "" {
		floor = make([]byte, heapFloor) // Never touched, so never resident.
	}
	return func() { runtime.KeepAlive(floor) }
}
