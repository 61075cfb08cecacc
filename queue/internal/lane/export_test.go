package lane

import (
	"encoding/binary"
	"testing"
)

// MakeBlockNewer raises the version of the block at the start of data.
func MakeBlockNewer(data []byte) {
	data[4] = pointerVersion + 1
	binary.LittleEndian.PutUint32(data, checksum(data[4:headerBytes]))
}

// MakeManifestNewer raises a manifest's version.
func MakeManifestNewer(data []byte) {
	data[0] = versionWithAdoption + 1
	binary.LittleEndian.PutUint32(data[len(data)-4:], checksum(data[:len(data)-4]))
}

// DecodeRecords reads data as the records of a block whose checksums are right,
// which a fuzzer would never find by itself.
func DecodeRecords(t *testing.T, data []byte) {
	var r Record
	for p, before := (position{}), (position{}); p.next(data, &r); before = p {
		if p.offset <= before.offset || r.Seq < before.seq || r.End() <= r.Seq {
			t.Fatalf("decoding went backwards, from %+v to %+v", before, p)
		}
	}
}

// MemoryBytes returns what the store's tails, cache and outlines take up.
func (s *Store) MemoryBytes() int64 {
	return s.tails.used.Load() + s.cache.used.Load() + s.outlines.used.Load()
}

// DiskBytes returns the size of the store's data files.
func (s *Store) DiskBytes() (bytes int64) {
	s.files.mu.Lock()
	defer s.files.mu.Unlock()
	for _, f := range s.files.byID {
		bytes += f.bytes()
	}
	return bytes
}

// ExtraRuns counts the runs of references beyond each lane's first.
func (s *Store) ExtraRuns() int64 { return int64(s.bodies.extraRuns) }
