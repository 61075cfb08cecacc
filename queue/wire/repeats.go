package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// MinRepeatBytes is the size from which a message is worth looking for in a report.
const MinRepeatBytes = 4 << 10

// Repeats lets one report carry a message once, however often it delivers it. Reading such
// a report needs feature.Safekeeping. The zero value is for a report without deliveries.
type Repeats struct {
	offsets map[fingerprint]int
	saved   int
}

// fingerprint is taken from a message's two ends only. A match is compared in full.
type fingerprint struct {
	length     int
	head, tail uint32
}

// Saved returns how many bytes the report has been spared.
func (r *Repeats) Saved() int { return r.saved }

// AppendMessage ends a delivery that AppendDelivery began, with a message of at least MinRepeatBytes.
func (r *Repeats) AppendMessage(report, data []byte) []byte {
	const sample = 256
	key := fingerprint{len(data), crc32.ChecksumIEEE(data[:sample]), crc32.ChecksumIEEE(data[len(data)-sample:])}
	if at, known := r.offsets[key]; known && bytes.Equal(report[at:at+len(data)], data) {
		r.saved += len(data)
		report[len(report)-deliveryHeaderSize+deliveryFlagsAt] |= deliveryRepeated
		return binary.LittleEndian.AppendUint32(report, uint32(at))
	}
	if r.offsets == nil {
		r.offsets = map[fingerprint]int{}
	}
	r.offsets[key] = len(report)
	return append(report, data...)
}
