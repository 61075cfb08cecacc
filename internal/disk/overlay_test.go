package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOverlayActsAsAFileSystemAndChangesNothingBelow(t *testing.T) {
	original := bytes.Repeat([]byte("original"), pageBytes/2)
	for _, pagesUsed := range []int64{0, pagesInMemory - 2} {
		below, model := t.TempDir(), t.TempDir()
		overlay := NewOverlay(ReadOnlyOS{})
		overlay.pages.count = pagesUsed
		var files []File
		for dir, fsys := range map[string]FS{below: overlay, model: OS{}} {
			must(t, os.WriteFile(filepath.Join(dir, "a"), original, 0o600))
			must(t, errors.Join(fsys.Rename(filepath.Join(dir, "a"), filepath.Join(dir, "b")), WriteFile(fsys, filepath.Join(dir, "c"), []byte("c"))))
			f, err := fsys.Open(filepath.Join(dir, "b"))
			must(t, err)
			files = append(files, f)
		}
		random := rand.New(rand.NewPCG(1, uint64(pagesUsed)))
		for step := range 200 {
			kind, offset := random.IntN(8), random.Int64N(5*pageBytes)
			data := bytes.Repeat([]byte{byte(step)}, random.IntN(2*pageBytes))
			for _, f := range files {
				switch kind {
				case 0:
					must(t, f.Truncate(offset))
				case 1:
					must(t, f.Preallocate(offset))
				default:
					must(t, f.WriteParts([][]byte{data}, offset))
				}
			}
			got, gotErr := ReadFile(overlay, filepath.Join(below, "b"))
			want, wantErr := os.ReadFile(filepath.Join(model, "b"))
			if must(t, errors.Join(gotErr, wantErr)); !bytes.Equal(got, want) {
				t.Fatalf("after step %d the overlay differs from a real file", step)
			}
		}
		got, gotErr := overlay.List(below)
		want, wantErr := OS{}.List(model)
		if must(t, errors.Join(gotErr, wantErr)); !slices.Equal(got, want) {
			t.Errorf("the overlay lists %v, want %v", got, want)
		}
		must(t, errors.Join(files[0].Close(), files[1].Close(), overlay.Close()))
		left, listErr := OS{}.List(below)
		content, readErr := os.ReadFile(filepath.Join(below, "a"))
		if must(t, errors.Join(listErr, readErr)); len(left) != 1 || !bytes.Equal(content, original) {
			t.Errorf("the directory below has changed, and holds %v", left)
		}
	}
}
