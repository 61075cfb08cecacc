package block

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/disk"
)

// ManifestName is the one-block file that says which numbered files in its
// directory count. Replacing it is what commits a change.
const ManifestName = "manifest"

// Directory is a manifest and the numbered files beside it.
type Directory struct {
	FS       disk.FS
	Dir      string
	Suffix   string
	Manifest Format
}

// Path returns where the file with a number is.
func (d Directory) Path(number uint64) string {
	return filepath.Join(d.Dir, fmt.Sprintf("%012d%s", number, d.Suffix))
}

// ManifestPath returns where the manifest is.
func (d Directory) ManifestPath() string { return filepath.Join(d.Dir, ManifestName) }

// Load reads the manifest and lists the numbered files. In a new directory it
// makes a manifest whose fields are all zero.
func (d Directory) Load(fields ...*uint64) (numbers []uint64, err error) {
	if err := d.FS.Mkdir(d.Dir); err != nil {
		return nil, err
	}
	entries, err := d.FS.List(d.Dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		digits, ours := strings.CutSuffix(entry.Name, d.Suffix)
		if number, err := strconv.ParseUint(digits, 10, 64); ours && err == nil {
			numbers = append(numbers, number)
		}
	}
	path := d.ManifestPath()
	file, err := d.FS.Open(path)
	switch {
	case disk.IsMissing(err) && len(numbers) > 0:
		return nil, disk.Corrupt(path, "it is missing")
	case disk.IsMissing(err):
		return nil, disk.WriteFile(d.FS, path, d.Manifest.Encode())
	case err != nil:
		return nil, err
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	if err := d.Manifest.Read(file, path, 0, fields...); err != nil {
		return nil, err
	}
	// The last process may have died before the manifest's name was durable.
	return numbers, d.FS.SyncDir(d.Dir)
}

// Commit replaces the manifest durably, with no need for free space. After a
// failure that is not certain, a restart may find either manifest.
func (d Directory) Commit(fields ...uint64) (certain bool, err error) {
	file, err := d.FS.Open(d.ManifestPath())
	if err != nil {
		return true, err
	}
	defer func() { _ = file.Close() }() // Sync has the last word.
	if _, err := file.WriteAt(d.Manifest.Encode(fields...), 0); err != nil {
		return disk.IsFull(err), err
	}
	err = file.Sync()
	return err == nil, err
}

// Open opens a file that the manifest needs, so that its absence is damage.
func (d Directory) Open(number uint64) (disk.File, error) {
	file, err := d.FS.Open(d.Path(number))
	if disk.IsMissing(err) {
		return nil, disk.Corrupt(d.Path(number), "it is missing")
	}
	return file, err
}

// Discard removes a file that no manifest needs. One that stays, through a
// failure or a crash, is discarded again at the next start.
func (d Directory) Discard(number uint64) { _ = d.FS.Remove(d.Path(number)) }
