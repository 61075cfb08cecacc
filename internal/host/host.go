// Package host measures what the machine, or the container, gives this process.
// Each function returns Unknown where the system does not tell.
package host

import (
	"os"
	"runtime/metrics"
	"strconv"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Unknown stands for an amount that cannot be measured.
const Unknown = -1

// TotalMemory returns the memory that the process may use, in bytes: the machine's,
// or the limit of the process's control group if that is lower.
func TotalMemory() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		return Unknown
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
}

// ResidentMemory returns the memory that the process uses, in bytes. Only Linux
// has the file that it reads.
func ResidentMemory() int64 {
	text, _ := os.ReadFile("/proc/self/statm")
	if fields := strings.Fields(string(text)); len(fields) > 1 {
		if pages, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			return pages * int64(os.Getpagesize())
		}
	}
	// The nearest figure is what the Go runtime holds of the system's memory.
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
