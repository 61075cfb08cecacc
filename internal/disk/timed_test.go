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

func (f *gatheringFile) gather([][]byte, int64) (int, error) {
	f.gathers++
	return 0, nil
}

func TestATimedFileReportsSyncsAndStillGathersWrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	file, err := OS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	inner, syncs := &gatheringFile{File: file}, 0
	timed := timedFile{inner, func(time.Duration) { syncs++ }}
	for _, err := range []error{WriteParts(timed, [][]byte{[]byte("ab"), []byte("c")}, 0), timed.Sync(), timed.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if content, err := ReadFile(OS{}, path); string(content) != "abc" || inner.gathers != 1 || syncs != 1 {
		t.Fatalf("content %q (%v), %d gathers, %d syncs", content, err, inner.gathers, syncs)
	}
}
