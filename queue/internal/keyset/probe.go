package keyset

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
)

// mix is the last step of SplitMix64, after which each bit depends on all that went in.
func mix(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

// hash places a name in runs and filters. One key in many sets lands in many places.
func (n name) hash(salt uint64) uint64 {
	low, high := binary.LittleEndian.Uint64(n.key[:]), binary.LittleEndian.Uint64(n.key[8:])
	return mix(mix(low^salt) + high + n.set*0x9e3779b97f4a7c15)
}

// probe is a search of the runs for a name that was added later than floor.
type probe struct {
	name  name
	floor int64
	hash  uint64
	bits  filterBits
}

func newProbe(n name, salt uint64, floor int64) probe {
	hash := n.hash(salt)
	return probe{n, floor, hash, bitsOf(hash)}
}

func (p *probe) search(runs []*run) (found bool, err error) {
	for i := len(runs) - 1; i >= 0 && !found && err == nil; i-- {
		r := runs[i]
		switch segment := scale(p.hash, r.segments); {
		case r.newest <= p.floor:
		case segment >= r.written:
			found, err = p.search(r.inputs)
		default:
			found, err = p.searchSegment(r, segment)
		}
	}
	return found, err
}

func (p *probe) searchSegment(r *run, segment uint64) (found bool, err error) {
	f := r.filters.get(segment)
	if f == nil && r.filters.makeRoom() {
		if f, err = r.loadFilter(segment); err != nil {
			return false, err
		}
	}
	if f != nil && !f.mayHave(&p.bits) {
		return false, nil
	}
	err = r.scan(scale(p.hash, r.pages()), func(e entry) { found = found || e.name == p.name && e.at > p.floor })
	return found, err
}

// loadFilter reads a filter when it is first needed, so a start reads none.
func (r *run) loadFilter(segment uint64) (filter, error) {
	data, lost, err := r.read(r.firstRecord(segment))
	if err != nil || lost {
		return nil, err
	}
	if len(data) == 0 || len(data)%filterBlockBytes != 0 {
		return nil, fmt.Errorf("%w: filter %d of run %d of the deduplication keys", codec.ErrMalformed, segment, r.number)
	}
	f := filter(bytes.Clone(data))
	r.filters.put(segment, f)
	return f, nil
}
