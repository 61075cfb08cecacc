package crashdisk

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	sectorBytes = 512
	// Beyond these, a directory's oldest changes become durable by themselves,
	// as they do on a real disk, which bounds what removed files hold in memory.
	maxUnsyncedNames = 1024
	maxRemovedBytes  = 64 << 20
)

// volume is what the operating system would hold in its cache: it outlives a
// killed process but not the power.
type volume struct {
	mu    sync.Mutex
	os    disk.OS
	files map[string]*inode       // By present path.
	dirs  map[string][]nameChange // Unsynced, oldest first.
	free  int64
}

type inode struct {
	changes  []dataChange // Unsynced, oldest first.
	synced   int          // How many changes came before those.
	linked   bool         // It has had a second name.
	contents []byte       // As they were when it lost its last name.
}

// dataChange is a write or a change of size, with what it replaced.
type dataChange struct {
	start, end int64
	before     []byte // Shorter than the range where that lay past the end.
	size       int64
}

// nameChange is a creation of path, a link or a rename to it, or its removal.
type nameChange struct {
	path, from string
	removed    bool
	victim     *inode // The file that was at path, if any.
	freed      int    // Its size, if that was its last name.
}

func (v *volume) inodeAt(path string) *inode {
	if v.files[path] == nil {
		v.files[path] = &inode{}
	}
	return v.files[path]
}

// otherName returns another path of a file, or "".
func (v *volume) otherName(node *inode, path string) string {
	if node.linked {
		for other, found := range v.files {
			if found == node && other != path {
				return other
			}
		}
	}
	return ""
}

// beforeUnlink returns the file at path, if any. If that is its last name, it keeps the contents.
func (v *volume) beforeUnlink(path string) (node *inode, freed int, err error) {
	if node = v.files[path]; node != nil && v.otherName(node, path) != "" {
		return node, 0, nil
	}
	contents, err := disk.ReadFile(v.os, path)
	if disk.IsMissing(err) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	node = v.inodeAt(path)
	node.contents = contents
	return node, len(contents), nil
}

func (v *volume) move(from, to string) {
	delete(v.files, to)
	if node := v.files[from]; node != nil {
		v.files[to] = node
		delete(v.files, from)
	}
}

func (v *volume) noteName(change nameChange) {
	dir := filepath.Dir(change.path)
	changes := append(v.dirs[dir], change)
	v.dirs[dir] = changes
	keep, held := 0, 0
	for ; keep < min(len(changes), maxUnsyncedNames) && held <= maxRemovedBytes; keep++ {
		held += changes[len(changes)-1-keep].freed
	}
	v.settleNames(dir, len(changes)-keep)
}

// settleNames makes the oldest changes in a directory durable.
func (v *volume) settleNames(dir string, count int) {
	if v.dirs[dir] = slices.Delete(v.dirs[dir], 0, count); len(v.dirs[dir]) == 0 {
		delete(v.dirs, dir)
	}
}

// forget undoes a seeded choice of the unsynced changes.
func (v *volume) forget(seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	var err error
	for _, dir := range slices.Sorted(maps.Keys(v.dirs)) {
		for _, change := range slices.Backward(lostNames(v.dirs[dir], random)) {
			err = errors.Join(err, v.undoName(change))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(v.files)) {
		if changes := v.files[path].changes; len(changes) > 0 {
			err = errors.Join(err, v.tear(path, changes, random))
			v.files[path].changes = nil // It may have another name.
		}
	}
	clear(v.dirs)
	clear(v.files)
	return err
}

// lostNames picks the changes to lose. One that is lost takes with it all later
// ones to the same names.
func lostNames(changes []nameChange, random *rand.Rand) (lost []nameChange) {
	chance := []float64{0, 0.2, 0.5, 1}[random.IntN(4)]
	behind := map[string]bool{}
	for _, change := range changes {
		if random.Float64() < chance || behind[change.path] || behind[change.from] {
			lost = append(lost, change)
			behind[change.path], behind[change.from] = true, change.from != ""
		}
	}
	return lost
}

func (v *volume) undoName(change nameChange) (err error) {
	if change.from != "" {
		err = v.os.Rename(change.path, change.from)
		v.move(change.path, change.from)
	} else if !change.removed {
		_, _, err = v.beforeUnlink(change.path) // An earlier name may be about to come back.
		err = errors.Join(err, v.os.Remove(change.path))
		delete(v.files, change.path)
	}
	if err != nil || change.victim == nil {
		return err
	}
	v.files[change.path] = change.victim
	if other := v.otherName(change.victim, change.path); other != "" {
		return v.os.Link(other, change.path)
	}
	return os.WriteFile(change.path, change.victim.contents, 0o600)
}

// tear takes each sector of a file, and its size, back to how it was at some
// moment since the last sync.
func (v *volume) tear(path string, changes []dataChange, random *rand.Rand) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	survivors := chooseSurvivors(changes, random)
	size := int64(len(data))
	if kept := survivors(-1); kept < len(changes) {
		size = changes[kept].size
	}
	data = append(data, make([]byte, max(0, size-int64(len(data))))...)
	for i, change := range slices.Backward(changes) {
		for at, end := change.start, min(change.end, size); at < end; {
			next := min(end, (at/sectorBytes+1)*sectorBytes)
			if i >= survivors(at/sectorBytes) {
				clear(data[at:next])
				copy(data[at:next], change.before[min(at-change.start, int64(len(change.before))):])
			}
			at = next
		}
	}
	return os.WriteFile(path, data[:size], 0o600)
}

// chooseSurvivors returns how many of the changes reached each sector. Sector
// -1 stands for the file's size.
func chooseSurvivors(changes []dataChange, random *rand.Rand) func(sector int64) int {
	all := len(changes)
	switch random.IntN(6) {
	case 0:
		return func(int64) int { return 0 }
	case 1:
		return func(int64) int { return all }
	case 2: // In order, up to the middle of one write.
		whole := random.IntN(all)
		torn := changes[whole]
		stop := (torn.start + random.Int64N(torn.end-torn.start+1)) / sectorBytes
		return func(sector int64) int {
			if sector < stop {
				return whole + 1
			}
			return whole
		}
	}
	chance := []float64{0.05, 0.3, 0.8}[random.IntN(3)]
	chosen := map[int64]int{}
	return func(sector int64) int {
		kept, known := chosen[sector]
		if !known {
			if kept = all; random.Float64() < chance {
				kept = random.IntN(all)
			}
			chosen[sector] = kept
		}
		return kept
	}
}
