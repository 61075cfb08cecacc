package replica

import (
	"fmt"
	"path/filepath"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue"
)

const (
	// DamagedDir, inside Options.Dir, gets the bytes of damaged blocks. Only an operator deletes them.
	DamagedDir = "damaged"

	maxDamagedBytes = 64 << 20
	maxDamagedFiles = 1000
)

// setAside keeps a copy of damaged bytes, and returns its path or why there is none.
func (r *Replica) setAside(damage *queue.Damage) string {
	data := r.store.DamagedBytes(damage)
	if len(data) == 0 {
		return "nothing is left to keep"
	}
	name := fmt.Sprintf("%s-%s-at-%d", filepath.Base(r.dir), filepath.Base(damage.Path), damage.Offset)
	path, err := r.set.keepDamaged(name, data)
	if err != nil {
		return "not kept: " + err.Error()
	}
	return path
}

func (s *Set) keepDamaged(name string, data []byte) (string, error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	fsys, dir := s.options.FS, filepath.Join(s.options.Dir, DamagedDir)
	if err := fsys.Mkdir(dir); err != nil {
		return "", err
	}
	kept, err := fsys.List(dir)
	if err != nil {
		return "", err
	}
	files, bytes := 1, int64(len(data))
	for _, entry := range kept {
		if entry.Name != name {
			files, bytes = files+1, bytes+entry.Size
		}
	}
	if files > maxDamagedFiles || bytes > maxDamagedBytes {
		return "", fmt.Errorf("%s holds at most %d files and %d MiB", dir, maxDamagedFiles, maxDamagedBytes>>20)
	}
	path := filepath.Join(dir, name)
	return path, disk.WriteFile(fsys, path, data)
}
