package perf

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/wake"
)

// lane is one queue's publisher and consumer, and the account of its messages.
type lane struct {
	queue               string
	publisher, consumer client
	// room wakes the publisher when a confirm has come.
	room wake.Signal

	mu sync.Mutex
	// sent counts the messages that have been written, and publishing says that more may follow.
	sent       uint64
	publishing bool
	// Settled messages were confirmed or refused.
	settled, refused, received spans
	repeated, disordered       uint64
	latency                    histogram
	lastSent, lastReceived     time.Duration
}

// publish sends up to limit messages, within the window and the rate, until ctx ends.
func (l *lane) publish(ctx context.Context, r *run, limit uint64) error {
	began := r.now()
	for sent := uint64(0); sent < limit && ctx.Err() == nil; {
		now, most := r.now(), min(limit-sent, math.MaxInt32)
		if r.rate > 0 {
			due := began + time.Duration(float64(sent)/float64(r.rate)*float64(time.Second))
			if now < due {
				clock.Sleep(ctx, due-now)
				continue
			}
			most = min(most, 1+uint64((now-due).Seconds()*float64(r.rate)))
		}
		if r.window > 0 {
			if most = min(most, l.settledCount()+uint64(r.window)-sent); most == 0 {
				select {
				case <-l.room:
				case <-ctx.Done():
				}
				continue
			}
		}
		count, err := l.publisher.publish(stamp{sent, now}, int(most))
		if err != nil {
			return err
		}
		sent += uint64(count)
		l.mu.Lock()
		l.sent, l.lastSent = sent, max(l.lastSent, now)
		l.mu.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.publishing = false
	return nil
}

func (l *lane) settledCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settled.count
}

// confirm takes a confirm, whose tags count from 1.
func (l *lane) confirm(tag uint64, multiple, acked bool, now time.Duration) {
	if tag == 0 {
		return
	}
	covered := span{tag - 1, tag}
	if multiple {
		covered.from = 0
	}
	var refused *spans
	if !acked {
		refused = &l.refused
	}
	l.mu.Lock()
	l.settled.add(covered, refused)
	l.lastSent = now
	l.mu.Unlock()
	l.room.Raise()
}

func (l *lane) receive(batch []stamp, now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range batch {
		known, late := l.received.count, s.number < l.received.end()
		if l.received.add(span{s.number, s.number + 1}, nil); l.received.count == known {
			l.repeated++
		} else if late {
			l.disordered++
		}
		l.latency.add(now - s.sent)
	}
	l.lastReceived = now
}

// tally is the account of all lanes at one moment.
type tally struct {
	sent, settled, refused, received, repeated, disordered uint64
	// missing messages were sent, and neither refused nor received.
	missing                uint64
	publishing             bool
	lastSent, lastReceived time.Duration
}

func count(lanes []*lane) (t tally) {
	for _, l := range lanes {
		l.mu.Lock()
		t.sent += l.sent
		t.settled += l.settled.count
		t.refused += l.refused.count
		t.received += l.received.count
		t.repeated += l.repeated
		t.disordered += l.disordered
		t.missing += l.sent - min(l.sent, l.received.countWith(&l.refused))
		t.publishing = t.publishing || l.publishing
		t.lastSent, t.lastReceived = max(t.lastSent, l.lastSent), max(t.lastReceived, l.lastReceived)
		l.mu.Unlock()
	}
	return t
}
