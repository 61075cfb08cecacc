package lane

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// image is a store as it was after one log entry. It is kept in two parts, all
// varints. The snapshot is the same on every replica, and travels with Raft's:
//
//	| version | log index | lanes | { queue | level | liveSet | [runs | reference run...] }... |
//	reference run: | distance from the one before | body | length | mask of sequences | mask of bodies |
//
// Only version 2 has the runs. A snapshot without any is written as version 1.
//
// The manifest is a replica's own file, named for the log index:
//
//	| version | snapshot length | snapshot | for each lane: extents | extent... | CRC-32C |
//	extent: | file | offset | size | blocks | first | end - first | latest | count | [adopted | reach] |
//
// Only version 2 has the last two. A manifest without pointer blocks is written as version 1.
type image struct {
	index uint64
	lanes []laneImage // In order of id, without those that were never appended to.
}

type laneImage struct {
	id         ID
	live       liveSet
	extents    []extent
	references []referenceRun
	lane       *Lane // Set by Checkpoint only.
}

const (
	versionWithReferences = 2 // Of a snapshot.
	versionWithAdoption   = 2 // Of a manifest.
)

func compareIDs(a, b ID) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Level, b.Level))
}

func appendID(b []byte, id ID) []byte { return codec.AppendUints(b, id.Queue, uint64(id.Level)) }

func readID(in *codec.Reader) ID { return ID{Queue: in.Uint(), Level: uint16(in.Uint())} }

func (m *image) find(id ID) *laneImage {
	i, found := slices.BinarySearchFunc(m.lanes, id, func(l laneImage, id ID) int { return compareIDs(l.id, id) })
	if !found {
		return nil
	}
	return &m.lanes[i]
}

// files lists each file that the image needs, once.
func (m *image) files() (files []*file) {
	seen := map[*file]bool{}
	for i := range m.lanes {
		for _, e := range m.lanes[i].extents {
			if !seen[e.file] {
				seen[e.file] = true
				files = append(files, e.file)
			}
		}
	}
	return files
}

func (m *image) snapshot() []byte {
	version := uint64(formatVersion)
	if slices.ContainsFunc(m.lanes, func(l laneImage) bool { return len(l.references) > 0 }) {
		version = versionWithReferences
	}
	b := codec.AppendUints(nil, version, m.index, uint64(len(m.lanes)))
	for i := range m.lanes {
		b = m.lanes[i].live.appendTo(appendID(b, m.lanes[i].id))
		if version == versionWithReferences {
			b = appendReferences(b, m.lanes[i].references)
		}
	}
	return b
}

func readSnapshotHead(in *codec.Reader) (version, index uint64) {
	return in.Version("the snapshot of stored messages", versionWithReferences), in.Uint()
}

// parseSnapshot returns an image without extents.
func parseSnapshot(snapshot []byte) (*image, error) {
	in := codec.NewReader(snapshot)
	version, index := readSnapshotHead(&in)
	m := &image{index: index}
	for i, n := 0, in.Count(); i < n && in.Err() == nil; i++ {
		m.lanes = append(m.lanes, laneImage{id: readID(&in), live: readLiveSet(&in)})
		if l := &m.lanes[i]; version == versionWithReferences {
			l.references = readReferences(&in, &l.live)
		}
		if i > 0 && compareIDs(m.lanes[i-1].id, m.lanes[i].id) >= 0 {
			in.Fail(codec.ErrMalformed)
		}
	}
	if in.Len() > 0 {
		in.Fail(codec.ErrMalformed)
	}
	return m, in.Err()
}

// adopts reports whether any of the image's records are in log segments.
func (m *image) adopts() bool {
	return slices.ContainsFunc(m.lanes, func(l laneImage) bool {
		return slices.ContainsFunc(l.extents, func(e extent) bool { return e.reach > 0 })
	})
}

func (m *image) manifest(snapshot []byte) []byte {
	version := uint64(formatVersion)
	if m.adopts() {
		version = versionWithAdoption
	}
	b := codec.AppendBytes(codec.AppendUint(nil, version), snapshot)
	for i := range m.lanes {
		b = codec.AppendUint(b, uint64(len(m.lanes[i].extents)))
		for _, e := range m.lanes[i].extents {
			b = codec.AppendUints(b, e.file.id, uint64(e.offset), uint64(e.size), uint64(e.blocks),
				e.first, e.end-e.first, uint64(e.latest), e.count)
			if version == versionWithAdoption {
				b = codec.AppendUints(b, uint64(e.adopted), uint64(e.reach))
			}
		}
	}
	return binary.LittleEndian.AppendUint32(b, checksum(b))
}

// readManifest loads an image, and checks that its extents have room for every
// live sequence. It reads none of them.
func readManifest(files *fileSet, path string) (m *image, snapshot []byte, err error) {
	data, err := disk.ReadFile(files.fs, path)
	if disk.IsMissing(err) {
		return nil, nil, disk.Corrupt(path, "the file is missing")
	} else if err != nil {
		return nil, nil, err
	}
	body := len(data) - 4
	if body < 0 || binary.LittleEndian.Uint32(data[body:]) != checksum(data[:body]) {
		return nil, nil, damaged(path, errChecksum)
	}
	in := codec.NewReader(data[:body])
	version := in.Version("the manifest", versionWithAdoption)
	snapshot = in.Bytes()
	if m, err = parseSnapshot(snapshot); in.Err() != nil || err != nil {
		return nil, nil, damaged(path, cmp.Or(in.Err(), err))
	}
	for i := range m.lanes {
		m.lanes[i].readExtents(&in, version, files)
	}
	if in.Err() != nil {
		return nil, nil, damaged(path, in.Err())
	}
	return m, snapshot, nil
}

func (l *laneImage) readExtents(in *codec.Reader, version uint64, files *fileSet) {
	var covered, previous uint64
	for range in.Count() {
		fileID := in.Uint()
		e := extent{offset: int64(in.Uint()), size: int64(in.Uint()), blocks: int(in.Uint())}
		e.first = in.Uint()
		e.end, e.latest, e.count = e.first+in.Uint(), int64(in.Uint()), in.Uint()
		if version == versionWithAdoption {
			e.adopted, e.reach = int32(in.Uint()), int32(in.Uint())
		}
		e.live = l.live.count(e.first, e.end)
		if e.first < previous || e.end <= e.first || e.count == 0 || e.offset < 0 || e.offset+e.size <= e.offset {
			in.Fail(codec.ErrMalformed)
		}
		if in.Err() != nil {
			return
		}
		e.file = files.find(fileID, e.offset+e.size, e.reach > 0)
		l.extents = append(l.extents, e)
		covered, previous = covered+e.live, e.end
	}
	if covered != l.live.len() {
		in.Fail(codec.ErrMalformed)
	}
}

// find returns a file that should be at least size bytes long. If it is shorter or missing,
// that costs only the records that are then found damaged.
func (s *fileSet) find(id uint64, size int64, adopting bool) *file {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.byID[id]
	if f == nil {
		f = s.register(id)
		f.refs = 0
	}
	if adopting {
		f.adopt()
	}
	if f.size < size {
		f.missing += size - f.size
		f.size, f.synced, f.sealed = size, size, true
	}
	return f
}
