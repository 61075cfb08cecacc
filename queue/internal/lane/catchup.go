package lane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// A follower pulls the records that it lacks, a request at a time. All but the
// blocks is varints.
//
//	request:  | version | log index | lanes | { queue | level | from }... |
//	response: | version | block...
//
// The blocks hold the live records from there on, lane by lane, as far as fits.
const (
	requestLanes = 4096
	// A follower waits for each response, so their size bounds what one round trip copies.
	smallestResponse, largestResponse = 1 << 20, 8 << 20
	// saveEvery is how much copying a crash can undo.
	saveEvery = 256 << 20
)

// Offer is a snapshot that followers can fetch. Its files stay until Close. One
// goroutine at a time uses it, which need not be the store's owner.
type Offer struct {
	image  *image
	files  []*file
	loader loader
	open   bool
	gaps   bool
}

// Offer makes a snapshot available, unless a newer one has been committed.
func (s *Store) Offer(snapshot []byte) (*Offer, error) {
	o := &Offer{loader: s.newLoader(1)}
	err := s.withSnapshot(snapshot, func(index uint64) (err error) {
		if !s.catalog.has(index) {
			return errSuperseded
		}
		if o.image, err = s.catalog.load(index, snapshot); err == nil {
			o.files = o.image.files()
			s.files.hold(o.files...)
			s.files.countOffers(o.files, 1)
			s.budget.offers.Add(1)
			o.open = true
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (s *fileSet) countOffers(files []*file, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range files {
		f.offers += change
	}
}

// Close lets go of the files.
func (o *Offer) Close() {
	o.loader.files.countOffers(o.files, -1)
	o.loader.files.drop(o.files...)
	if o.open {
		o.loader.budget.offers.Add(-1)
	}
	o.files, o.image, o.open = nil, &image{}, false
}

// responseBytes shares half as much as the tails may take among the node's offers.
func (b *Budget) responseBytes() int {
	return int(min(max(b.tails.limit/2/max(b.offers.Load(), 1), smallestResponse), largestResponse))
}

// Serve answers one request of a follower's Fetch.
func (o *Offer) Serve(request []byte) ([]byte, error) {
	in := codec.NewReader(request)
	in.Version("the catch-up request", formatVersion)
	if index := in.Uint(); in.Err() == nil && index != o.image.index {
		return nil, fmt.Errorf("the snapshot at log index %d is not on offer", index)
	}
	responseBytes := o.loader.budget.responseBytes()
	response := codec.AppendUint(make([]byte, 0, responseBytes+largestPooled), formatVersion)
	for range in.Count() {
		l, from := o.image.find(readID(&in)), in.Uint()
		if l == nil {
			in.Fail(codec.ErrMalformed)
			break
		}
		for seq := l.live.firstFrom(from); seq < l.live.next; {
			if len(response) >= responseBytes {
				return response, in.Err()
			}
			b, err := o.load(l, seq)
			if err != nil {
				return nil, err
			}
			response, seq = append(response, b.buf...), l.live.firstFrom(b.end)
			o.loader.budget.put(b)
		}
	}
	return response, in.Err()
}

// fetch is one attempt to complete the image of another replica's snapshot.
type fetch struct {
	store *Store
	image *image
	base  []*file

	// These belong to the goroutine that asks.
	have    []uint64 // For each lane, the sequence below which nothing is lacking.
	lacking []int    // The lanes that are not known to be complete.

	// These, and the image's extents, belong to the goroutine that writes.
	written []uint64 // What have was at the last block that was written.
	out     appender
	copied  int // Bytes since progress was saved.
}

// fetchedBlock is a block that has been checked, and the place of its lane in the image.
type fetchedBlock struct {
	*block
	lane int
}

// Fetch makes another replica's snapshot restorable here, by copying what this
// store's own snapshot lacks; call reaches that replica's Offer.Serve. What was
// copied before a failure counts for the next attempt, even at a newer snapshot.
// It may run on any goroutine.
func (s *Store) Fetch(snapshot []byte, call func(request []byte) ([]byte, error)) error {
	s.catalog.fetching.Lock()
	defer s.catalog.fetching.Unlock()
	m, err := parseSnapshot(snapshot)
	if err != nil {
		return err
	}
	f := &fetch{store: s, image: m, have: make([]uint64, len(m.lanes)), out: appender{files: s.files}}
	defer func() {
		f.out.close()
		s.files.drop(f.base...)
	}()
	if err := s.catalog.do(f.start); err != nil {
		return err
	}
	for i := range m.lanes {
		if _, ok := f.lacks(i); ok {
			f.lacking = append(f.lacking, i)
		}
	}
	if err := f.copyLacking(call); err != nil {
		return errors.Join(err, f.saveProgress())
	}
	return f.save(m, manifestName(m.index))
}

// copyLacking writes each response while it asks for the next, so that the leader's disk and the
// network do not wait for this disk.
func (f *fetch) copyLacking(call func(request []byte) ([]byte, error)) error {
	f.written = slices.Clone(f.have)
	wrote := make(chan error, 1)
	wrote <- nil
	for request := f.request(); request != nil; request = f.request() {
		var blocks []fetchedBlock
		response, err := call(request)
		if err == nil {
			blocks, err = f.accept(response)
		}
		if writeErr := <-wrote; writeErr != nil {
			return errors.Join(writeErr, err)
		} else if err != nil {
			return errors.Join(err, f.write(blocks))
		}
		go func() { wrote <- f.write(blocks) }()
	}
	return <-wrote
}

// start takes over the extents of the latest image that is not ahead. Releases
// are for good, so that has all that is live in the new one, as far as it goes.
func (f *fetch) start() error {
	c := f.store.catalog
	var best *pin
	for _, p := range c.list() {
		if p.usable && !p.distrusted && p.index <= f.image.index &&
			(best == nil || p.index > best.index || p.index == best.index && best.name == partialName) {
			best = p
		}
	}
	if best == nil {
		return nil
	}
	base, _, err := readManifest(c.files, c.path(best.name))
	if err != nil {
		return err
	}
	f.base = base.files()
	c.files.hold(f.base...)
	for i := range f.image.lanes {
		l := &f.image.lanes[i]
		if old := base.find(l.id); old != nil {
			f.have[i] = old.live.next
			for _, e := range old.extents {
				if l.live.firstFrom(e.first) < e.end {
					l.extents = append(l.extents, e)
				}
			}
		}
	}
	return nil
}

// lacks returns the first sequence that lane i still needs.
func (f *fetch) lacks(i int) (seq uint64, ok bool) {
	live := &f.image.lanes[i].live
	seq = live.firstFrom(f.have[i])
	return seq, seq < live.next
}

// advance passes over complete lanes, and reports whether any is left.
func (f *fetch) advance() bool {
	for ; len(f.lacking) > 0; f.lacking = f.lacking[1:] {
		if _, ok := f.lacks(f.lacking[0]); ok {
			return true
		}
	}
	return false
}

// request returns nil when nothing is lacking.
func (f *fetch) request() []byte {
	if !f.advance() {
		return nil
	}
	asked := f.lacking[:min(len(f.lacking), requestLanes)]
	request := codec.AppendUints(nil, formatVersion, f.image.index, uint64(len(asked)))
	for _, i := range asked {
		seq, _ := f.lacks(i)
		request = codec.AppendUint(appendID(request, f.image.lanes[i].id), seq)
	}
	return request
}

// accept returns the blocks of a response, as far as they are sound.
func (f *fetch) accept(response []byte) (blocks []fetchedBlock, err error) {
	in := codec.NewReader(response)
	in.Version("the catch-up response", formatVersion)
	for len(blocks) == 0 || in.Len() > 0 {
		b, err := f.nextBlock(&in)
		if err != nil {
			return blocks, fmt.Errorf("messages copied from the leader: %w", err)
		}
		blocks = append(blocks, fetchedBlock{b, f.lacking[0]})
		f.have[f.lacking[0]] = b.end
	}
	return blocks, nil
}

func (f *fetch) write(blocks []fetchedBlock) error {
	firstFile := max(len(f.out.held)-1, 0)
	for _, b := range blocks {
		if err := f.out.makeRoom(); err != nil {
			return err
		}
		l := &f.image.lanes[b.lane]
		e, err := f.out.add(b.block, l.live.count(b.first, b.end))
		if err != nil {
			return err
		}
		if last := len(l.extents) - 1; last >= 0 && l.extents[last].canJoin(e) {
			l.extents[last] = l.extents[last].join(e)
		} else {
			l.extents = append(l.extents, e)
		}
		f.written[b.lane] = b.end
		f.copied += len(b.buf)
	}
	for _, written := range f.out.held[firstFile:] {
		f.store.writeBack(written)
	}
	if f.copied >= saveEvery {
		return f.saveProgress()
	}
	return nil
}

// nextBlock checks that a block is sound, and is exactly what comes next.
func (f *fetch) nextBlock(in *codec.Reader) (*block, error) {
	peek := *in
	h, err := parseHeader(peek.Rest())
	if in.Err() != nil || err != nil {
		return nil, errors.Join(in.Err(), err)
	}
	b := &block{buf: in.Take(uint64(h.size))}
	if h.size == headerBytes {
		return f.acceptGap(h)
	}
	if err := b.verify(); err != nil {
		return nil, err
	}
	if !f.advance() {
		return nil, codec.ErrMalformed
	}
	l, have := &f.image.lanes[f.lacking[0]], f.have[f.lacking[0]]
	if h.id != l.id || b.first < have || b.end > l.live.next {
		return nil, codec.ErrMalformed
	}
	var r Record
	for p := b.start(); p.next(b.buf, &r); have = r.End() {
		if wanted := l.live.firstFrom(have); wanted < r.Seq || wanted >= r.End() {
			return nil, codec.ErrMalformed
		}
	}
	return b, nil
}

// saveProgress records an image whose lanes end where the copy has got to.
func (f *fetch) saveProgress() error {
	if f.copied == 0 {
		return nil
	}
	f.copied = 0
	partial := &image{index: f.image.index}
	for i, l := range f.image.lanes {
		l.live, l.references = liveSet{open: f.written[i], next: f.written[i]}, nil
		partial.lanes = append(partial.lanes, l)
	}
	return f.save(partial, partialName)
}

func (f *fetch) save(m *image, name string) error {
	if err := f.out.flush(); err != nil {
		return err
	}
	c := f.store.catalog
	return c.do(func() error { return c.write(c.add(m), name, m.manifest(m.snapshot())) })
}
