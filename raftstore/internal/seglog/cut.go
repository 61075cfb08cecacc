package seglog

import (
	"fmt"
	"slices"
)

// Delete durably and atomically drops the entries from low to high inclusive,
// which must reach one end of the log or both.
func (l *Log) Delete(low, high uint64) error {
	dropped, err := l.cut(low, high)
	l.retire(dropped) // Unlinking can be slow, so appends do not wait for it.
	return err
}

func (l *Log) cut(low, high uint64) (dropped []*segment, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	low, high = max(low, l.first), min(high, l.last)
	switch err := l.Err(); {
	case err != nil || l.last == 0 || low > high:
		return nil, err
	case low == l.first && high == l.last:
		return l.cutAll()
	case low == l.first:
		return l.cutBefore(high + 1)
	case high == l.last:
		return l.cutAfter(low - 1)
	}
	return nil, fmt.Errorf("the log in %s cannot drop entries %d to %d from the middle of %d to %d",
		l.dir.Dir, low, high, l.first, l.last)
}

func (l *Log) cutAll() (dropped []*segment, err error) {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if err := l.commit(manifest{issued: l.manifest.issued}); err != nil {
		return nil, err
	}
	l.writable = false
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped, l.segments = l.segments, nil
	l.first, l.last, l.durable = 0, 0, l.last
	l.cache.drop()
	return dropped, nil
}

func (l *Log) cutBefore(first uint64) (dropped []*segment, err error) {
	next := l.manifest
	next.first = first
	if err := l.commit(next); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	at := l.holder(first)
	dropped, l.segments = l.segments[:at], slices.Clone(l.segments[at:])
	l.first = first
	return dropped, nil
}

func (l *Log) cutAfter(last uint64) (dropped []*segment, err error) {
	// The manifest will vouch for every entry up to last.
	if _, err := l.Sync(); err != nil {
		return nil, err
	}
	at := l.holder(last)
	tail := l.segments[at]
	if err := l.commit(manifest{issued: l.manifest.issued, tail: tail.number, first: l.first, last: last}); err != nil {
		return nil, err
	}
	l.writable = false
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped, l.segments = l.segments[at+1:], slices.Clone(l.segments[:at+1])
	tail.ends = tail.ends[:last+1-tail.base]
	l.last, l.durable = last, last
	l.cache.drop()
	return dropped, nil
}
