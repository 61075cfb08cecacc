package seglog

import (
	"errors"
	"sync"
	"time"
)

// The cache and the spares are let go once unused for this many ticks.
const (
	tidyTick   = time.Second
	cacheTicks = 2
	spareTicks = 4
	// outlookTicks is how far ahead a log that still grows keeps the spares that it will need.
	outlookTicks = 60
)

// spare is a cut segment that waits to be written over, because syncing blocks
// that were written before changes no file system metadata, and is much faster.
type spare struct {
	number        uint64
	size, touched int64
}

// tidier runs only while there is something to let go: an idle log has no timer.
type tidier struct {
	timer              *time.Timer
	cacheAge, spareAge int
	appended           int64 // Bytes since the last tick.
	running            sync.WaitGroup
}

// retire disposes of segments that the durable manifest no longer needs.
func (l *Log) retire(segments []*segment) {
	for _, s := range segments {
		l.mu.Lock()
		linked := s.links > 0
		l.mu.Unlock()
		if linked && s.written > 0 {
			_ = s.file.Truncate(s.written) // It only saves space for whoever keeps the file.
		}
		_ = s.file.Close() // Nothing unsynced in it matters now.
		l.mu.Lock()
		wanted := !linked && l.failure == nil && len(l.spares) < l.sizes.Spares && s.size <= 2*l.sizes.MaxSegment
		if wanted {
			l.spares = append(l.spares, spare{number: s.number, size: s.size, touched: s.touched})
			l.tidier.spareAge = 0
			l.tidyLater()
		}
		l.mu.Unlock()
		if !wanted {
			l.dir.Discard(s.number)
		}
	}
}

func (l *Log) takeSpare() (newest spare, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spares) == 0 {
		return spare{}, false
	}
	newest, l.spares = l.spares[len(l.spares)-1], l.spares[:len(l.spares)-1]
	return newest, true
}

// takeSparesBeyond leaves the newest spares that together hold at most bytes. It needs l.mu held.
func (l *Log) takeSparesBeyond(bytes int64) (taken []spare) {
	n := len(l.spares)
	for ; n > 0 && l.spares[n-1].size <= bytes; n-- {
		bytes -= l.spares[n-1].size
	}
	taken, l.spares = l.spares[:n], l.spares[n:]
	return taken
}

func (l *Log) discardSpares() {
	for s, found := l.takeSpare(); found; s, found = l.takeSpare() {
		l.dir.Discard(s.number)
	}
}

// tidyLater needs l.mu held.
func (l *Log) tidyLater() {
	if l.tidier.timer == nil {
		l.tidier.timer = time.AfterFunc(tidyTick, l.tidy)
	}
}

func (l *Log) tidy() {
	l.mu.Lock()
	if errors.Is(l.failure, ErrClosed) {
		l.mu.Unlock()
		return
	}
	l.tidier.running.Add(1)
	defer l.tidier.running.Done()
	l.tidier.timer = nil
	if l.tidier.cacheAge++; l.tidier.cacheAge >= cacheTicks {
		l.cache.drop()
	}
	var unused []spare
	if l.tidier.spareAge++; l.tidier.spareAge >= spareTicks {
		unused = l.takeSparesBeyond(l.tidier.appended * outlookTicks)
		l.tidier.spareAge = 0
	}
	l.tidier.appended = 0
	if len(l.cache.entries) > 0 || len(l.spares) > 0 {
		l.tidyLater()
	}
	l.mu.Unlock()
	for _, s := range unused {
		l.dir.Discard(s.number)
	}
}

// stopTidying lets go of everything now. The log must be marked as closed.
func (l *Log) stopTidying() {
	l.mu.Lock()
	if l.tidier.timer != nil {
		l.tidier.timer.Stop()
	}
	l.cache.drop()
	l.mu.Unlock()
	l.tidier.running.Wait()
	l.discardSpares()
}
