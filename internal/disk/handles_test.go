package disk_test

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
)

// countingFS counts the files that are really open.
type countingFS struct {
	disk.OS
	open *int
}

type countedFile struct {
	disk.File
	open *int
}

func (c countingFS) Open(path string) (disk.File, error)   { return c.count(c.OS.Open(path)) }
func (c countingFS) Create(path string) (disk.File, error) { return c.count(c.OS.Create(path)) }

func (c countingFS) count(f disk.File, err error) (disk.File, error) {
	*c.open++
	return countedFile{f, c.open}, err
}

func (f countedFile) Close() error {
	*f.open--
	return f.File.Close()
}

func TestFilesBeyondTheLimitStayUsableEvenWithoutTheirNames(t *testing.T) {
	var open int
	fsys, dir := disk.LimitHandles(countingFS{open: &open}, 5), t.TempDir()
	path := func(i int) string { return filepath.Join(dir, strconv.Itoa(i)) }
	check := func(err error) {
		t.Helper()
		if err != nil || open > 5 {
			t.Fatalf("%d files are open, error %v", open, err)
		}
	}
	var files []disk.File
	for i := range 20 {
		f, err := fsys.Create(path(i))
		check(err)
		_, err = f.WriteAt([]byte{byte(i)}, 0)
		check(err)
		files = append(files, f)
	}
	check(fsys.Remove(path(0)))
	check(fsys.Rename(path(1), path(2)))
	for i := range 40 {
		var got [1]byte
		_, err := files[i%20].ReadAt(got[:], 0)
		if check(err); int(got[0]) != i%20 {
			t.Fatalf("file %d holds %d", i%20, got[0])
		}
	}
	for _, f := range files {
		check(f.Close())
	}
	if open != 0 {
		t.Fatalf("%d files are left open", open)
	}
}
