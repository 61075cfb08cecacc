// Package lane holds the messages of a shard's queues and streams. A lane is a
// numbered sequence of records, packed into checksummed blocks. Its tail is in
// memory until the node's budget runs short or a checkpoint needs it; the rest
// is in files. A lane that writes little shares a file with others like it, and
// a record that many lanes get is stored once. While most of the log ends up in
// lanes, they adopt its segments and write only pointers.
//
// Invariants: what a caller sees depends only on the appends and releases made,
// never on where the bytes are, so replicas agree and their snapshots are equal.
// A file is removed only when no lane and no snapshot that may be durable needs
// it. Nothing is returned from a file without its checksum having been checked.
//
// One goroutine owns a Store and its lanes. Readers, the slow half of a
// checkpoint and catch-up run on others, as their methods say.
package lane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/disk"
)

// ErrClosed means that the store was closed, or the lane dropped.
var ErrClosed = errors.New("the queue's storage is closed")

const (
	// indexedExtents is how many extents' block headers the owner remembers.
	indexedExtents = 1024
	// spareListings is how many lanes may stay on a list for memory that they no longer hold.
	spareListings = 4096
)

// Store is the lanes of one replica of a shard.
type Store struct {
	budget  *Budget
	files   *fileSet
	catalog *catalog

	lanes        map[ID]*Lane
	all          []*Lane // Those, and some that were dropped. A capture shares it, so it is only appended to.
	bodies       bodies
	capture      *capture // The latest.
	generation   uint64   // Counts captures.
	tails, cache account
	outlines     account
	pieceBytes   int    // How finely outlines cut blocks.
	epoch        uint64 // Counts calls of Maintain.
	released     []release
	withTail     []*Lane
	withCache    []*Lane
	withOutlines []*Lane
	grown        []*Lane // Shared lanes appended to since the last Maintain.
	loader       loader
	spiller      spiller
	adopter      adopter
	closed       bool

	overcome     func(Span, *Damage) error
	lost         []Span // Given up, and not yet released.
	keepSnapshot bool
}

// release is a run that has left a lane's liveSet but is not yet reclaimed.
type release struct {
	lane *Lane
	run
}

// Open returns an empty store that keeps its files in dir. What is there
// already stays until the first Restore or Commit shows what is needed.
func Open(fsys disk.FS, dir string, budget *Budget) (*Store, error) {
	if err := fsys.Mkdir(dir); err != nil {
		return nil, err
	}
	entries, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	files := &fileSet{fs: fsys, dir: dir, byID: map[uint64]*file{}, open: map[*file]struct{}{}}
	s := &Store{
		budget: budget, files: files, catalog: openCatalog(files, entries), lanes: map[ID]*Lane{}, epoch: 1,
		tails:    account{of: &budget.tails, stores: &budget.stores},
		cache:    account{of: &budget.cache, stores: &budget.stores},
		outlines: account{of: &budget.outlines, stores: &budget.stores}, pieceBytes: finestPiece,
		spiller: spiller{out: appender{files: files}},
	}
	s.loader = s.newLoader(indexedExtents)
	s.loader.ahead = make([]byte, 0, pointersAhead)
	s.bodies = bodies{lane: s.Lane(bodiesID), counts: counts{}}
	s.bodies.lane.Share()
	budget.stores.Add(1)
	return s, nil
}

// numbered parses a file name that is a number and a suffix.
func numbered(name, suffix string) (uint64, bool) {
	digits, ok := strings.CutSuffix(name, suffix)
	n, err := strconv.ParseUint(digits, 10, 64)
	return n, ok && err == nil
}

func (s *Store) newLoader(extents int) loader {
	return loader{files: s.files, budget: s.budget, limit: extents}
}

// Lane finds or creates a lane. Its sequences start at 0.
func (s *Store) Lane(id ID) *Lane {
	l := s.lanes[id]
	if l == nil {
		l = &Lane{store: s, id: id}
		l.captured.Store(s.generation)
		s.lanes[id], s.all = l, append(s.all, l)
	}
	return l
}

// Drop releases all of a lane and forgets it.
func (s *Store) Drop(id ID) {
	if l := s.lanes[id]; l != nil {
		if len(l.references.runs) > 0 {
			l.ReleaseRange(0, l.live.next)
		}
		s.forget(l)
	}
}

// forget is Drop for a caller that replaces the shared bodies too.
func (s *Store) forget(l *Lane) {
	delete(s.lanes, l.id)
	l.become(laneImage{live: liveSet{open: l.live.next, next: l.live.next}}, true)
	if len(s.all) > 2*len(s.lanes) {
		s.all = slices.DeleteFunc(slices.Clone(s.all), func(l *Lane) bool { return l.dropped })
	}
}

func (s *Store) noteReleased(l *Lane, r run) {
	if n := len(s.released) - 1; n >= 0 && s.released[n].lane == l && s.released[n].end == r.first {
		s.released[n].end = r.end
		return
	}
	s.released = append(s.released, release{l, r})
}

func (s *Store) reclaim() {
	for _, r := range s.released {
		r.lane.reclaim(r.run)
	}
	clear(s.released)
	if s.released = s.released[:0]; cap(s.released) > 1<<14 {
		s.released = nil
	}
}

// Maintain is called between log entries. It recycles blocks, wakes readers and
// spills tails if memory is short. While writes fail, tails stay in memory; that
// is an error only once they are far past the budget.
func (s *Store) Maintain() error {
	s.epoch++
	s.reclaim()
	s.pruneLists()
	var err error
	for _, l := range s.grown {
		l.listed &^= hasGrown
		l.mu.Lock()
		l.wakeReaders()
		l.mu.Unlock()
		if l.tailBytes >= sharedTailBytes && l != s.bodies.lane && err == nil {
			err = s.spill([]*Lane{l})
		}
	}
	clear(s.grown)
	s.grown = s.grown[:0]
	if s.tails.over() {
		err = s.spillLargest()
	}
	s.spiller.failing = err != nil
	if err != nil && s.tails.over() && s.budget.tails.used.Load() > overdraft*s.budget.tails.limit {
		return fmt.Errorf("cannot move messages from memory to disk: %w", err)
	}
	return s.files.err()
}

// pruneLists keeps the lists of lanes in proportion to the memory that those hold. A checkpoint
// goes through them, and must not pay for every lane that has been used since the last.
func (s *Store) pruneLists() {
	mostlyEmpty := func(list []*Lane, held *account) bool {
		return int64(len(list)) > 2*held.used.Load()/smallestBlock+spareListings
	}
	if mostlyEmpty(s.withTail, &s.tails) {
		s.pruneTails()
	}
	if mostlyEmpty(s.withCache, &s.cache) {
		s.withCache = unlist(s.withCache, hasCache, func(l *Lane) bool { return len(l.cached) == 0 })
	}
}

// trimCache evicts from lanes at random. Unlike least recently used, that still
// gives hits when more lanes are read in turn than the cache has room for.
func (s *Store) trimCache() {
	for s.cache.over() && len(s.withCache) > 0 {
		i, last := rand.IntN(len(s.withCache)), len(s.withCache)-1
		l := s.withCache[i]
		if l.keepCached(len(l.cached) / 2); len(l.cached) == 0 {
			l.listed &^= hasCache
			s.withCache[i], s.withCache[last] = s.withCache[last], nil
			s.withCache = s.withCache[:last]
		}
	}
}

// dropCache empties the cache, so that lanes no longer read cannot keep it.
func (s *Store) dropCache() {
	for _, l := range s.withCache {
		l.keepCached(0)
		l.listed &^= hasCache
	}
	s.withCache, s.bodies.last = nil, Record{}
	s.pruneOutlined()
	s.loader.forgetRemoved()
}

// Close gives back the store's memory and handles. It writes nothing: what came
// after the last checkpoint is in the log.
func (s *Store) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.files.close() // From here on no file is removed.
	s.catalog.close()
	s.capture.end()
	for _, l := range s.lanes {
		s.forget(l)
	}
	s.budget.stores.Add(-1)
	return nil
}
