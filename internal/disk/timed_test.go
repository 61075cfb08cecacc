package disk

import (
	"path/filepath"
	"testing"
	"time"
)

// gatheringFile counts the writes of several parts at once.
type gatheringFile struct {
	File
	gathers int
}

func (f *gatheringFile) WriteParts(parts [][]byte, offset int64) error {
	f.gathers++
	return f.File.WriteParts(parts, offset)
}

func TestATimedFileReportsSyncsAndStillGathersWrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	file, err := OS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	inner, syncs := &gatheringFile{File: file}, 0
	timed := timedFile{inner, func(time.Duration) { syncs++ }}
	for _, err := range []error{timed.WriteParts([][]byte{[]byte("ab"), []byte("c")}, 0), timed.Sync(), timed.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if content, err := ReadFile(OS{}, path); string(content) != "abc" || inner.gathers != 1 || syncs != 1 {
		t.Fatalf("content %q (%v), %d gathers, %d syncs", content, err, inner.gathers, syncs)
	}
}
