// Package host measures what the machine, or the container, gives this process.
// Each function returns Unknown where the system does not tell.
package host

import "runtime/metrics"

// Unknown stands for an amount that cannot be measured.
const Unknown = -1

// runtimeMemory is what the Go runtime holds of the system's memory.
func runtimeMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
