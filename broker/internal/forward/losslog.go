package forward

import (
	"log/slog"
	"sync"
	"time"
)

const (
	droppedTitle = "Messages dropped"

	logInterval = time.Second
	// maxLossLines bounds the lines of one interval. Further losses share one line.
	maxLossLines = 100
)

// loss is one line of the log.
type loss struct {
	title, vhost, from, why string
}

// lossLog accounts for every loss in the log, without letting a flood of them fill
// the disk: the first is written at once, and later ones are summed for each interval.
type lossLog struct {
	log *slog.Logger

	mu     sync.Mutex
	counts map[loss]int
	due    bool // A tick is coming, which will write the counts.
}

func (l *lossLog) add(line loss, count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.counts[line]; !known && len(l.counts) >= maxLossLines {
		line = loss{title: line.title, why: "several; see the queues' counters"}
	}
	if l.counts[line] += count; !l.due {
		l.due = true
		go l.tick() // The caller may be a shard, which must not wait for the log.
	}
}

func (l *lossLog) tick() {
	if l.flush() {
		time.AfterFunc(logInterval, l.tick)
	}
}

// flush reports whether there was anything to write.
func (l *lossLog) flush() bool {
	l.mu.Lock()
	counts := l.counts
	l.counts, l.due = map[loss]int{}, len(counts) > 0
	l.mu.Unlock()
	for line, count := range counts {
		l.log.Warn(line.title, "count", count, "vhost", line.vhost, "from", line.from, "reason", line.why)
	}
	return len(counts) > 0
}
