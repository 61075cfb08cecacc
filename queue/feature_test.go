package queue_test

import (
	"compress/gzip"
	"hash/crc32"
	"io"
	"os"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
)

// The file holds logs of random commands. After each entry comes the checksum of the snapshot
// and the reports that the first release made of it. An empty entry starts the next log.
func TestTheFirstLevelAppliesALogAsTheFirstReleaseDid(t *testing.T) {
	file, err := os.Open("testdata/first-level.log.gz")
	must(t, err)
	defer func() { must(t, file.Close()) }()
	unpacked, err := gzip.NewReader(file)
	must(t, err)
	logs, err := io.ReadAll(unpacked)
	must(t, err)

	var r *replica
	entries := 0
	for in := codec.NewReader(logs); in.Len() > 0; entries++ {
		entry, want := in.Bytes(), in.Uint()
		if must(t, in.Err()); len(entry) == 0 {
			r = newReplica(t)
			r.captures = newCaptures(t)
			r.machine.SetLeading(true)
			continue
		}
		result := r.apply(entry)
		sum := crc32.ChecksumIEEE(r.machine.Snapshot())
		for _, report := range result.Reports {
			sum = crc32.Update(sum, crc32.IEEETable, report.Data)
		}
		if uint64(sum) != want {
			t.Fatalf("entry %d has another effect than in the first release: %x", entries, entry)
		}
	}
	if entries < 5000 {
		t.Fatalf("only %d entries were read", entries)
	}
}
