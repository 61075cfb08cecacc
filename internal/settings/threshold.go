package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/host"
)

// Threshold is an amount of memory or disk space: Bytes if that is set, else
// the share Relative of the available memory.
type Threshold struct {
	Relative float64 `json:"relative,omitempty"`
	Bytes    int64   `json:"absolute,omitempty"`
}

// Of returns the threshold in bytes on a machine with the given memory.
func (t Threshold) Of(memory int64) int64 {
	if t.Bytes > 0 {
		return t.Bytes
	}
	return int64(t.Relative * float64(memory))
}

// TotalMemory returns what relative thresholds are shares of, or host.Unknown. A stated
// amount above the real one is not believed, since the node would be killed before its alarm.
func (s *Settings) TotalMemory() int64 {
	measured := host.TotalMemory()
	if s.StatedMemory > 0 && (measured == host.Unknown || s.StatedMemory < measured) {
		return s.StatedMemory
	}
	return measured
}

// ParseSize reads a size as RabbitMQ does: kB, MB and GB are decimal, while
// k, M, G and KiB, MiB, GiB are binary.
func ParseSize(text string) (int64, error) {
	digits := strings.TrimRight(text, "kKmMgGtTiIbB")
	unit, known := map[string]int64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}[strings.ToLower(text[len(digits):])]
	n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
	if !known || err != nil || n < 0 || n > math.MaxInt64/unit {
		return 0, fmt.Errorf("%q is not a size such as 500MB or 2GiB", text)
	}
	return n * unit, nil
}
