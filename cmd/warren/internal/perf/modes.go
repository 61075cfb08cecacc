package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// watchInterval is how soon the end of a run is noticed. The figures use the lanes' own times.
const watchInterval = 50 * time.Millisecond

var errStalled = errors.New("nothing has moved for the time of --patience")

// flow ends early, with a result, when it is interrupted.
func (r *run) flow(ctx context.Context) error {
	if err := r.openLanes(ctx); err != nil {
		return err
	}
	if err := r.startConsumers(); err != nil {
		return err
	}
	began := r.now()
	publishing, stop := context.WithTimeout(ctx, r.duration)
	defer stop()
	r.startPublishers(publishing, cmp.Or(r.count, math.MaxUint64))
	t, err := r.watch(context.WithoutCancel(ctx), func(t tally) bool { return r.published(t) && t.missing == 0 })
	if err != nil && !errors.Is(err, errStalled) {
		return err
	}
	r.report.rate("messages", t.received, t.lastReceived-began)
	r.report.add("megabytes_per_s", float64(t.received)*float64(r.size)/1e6/max(t.lastReceived-began, 1).Seconds())
	r.reportLatency()
	return errors.Join(err, r.reportUsage(t.received), r.judge(t))
}

func (r *run) backlog(ctx context.Context) error {
	if err := r.openLanes(ctx); err != nil {
		return err
	}
	began := r.now()
	publishing, stop := context.WithCancel(ctx)
	defer stop()
	r.startPublishers(publishing, cmp.Or(r.count, 1_000_000))
	t, err := r.watch(ctx, r.published)
	if err != nil {
		return err
	}
	r.report.rate("fill", t.sent-t.refused, t.lastSent-began)
	if err := r.reportUsage(t.sent); err != nil {
		return err
	}
	began = r.now()
	if err := r.startConsumers(); err != nil {
		return err
	}
	if t, err = r.watch(ctx, func(t tally) bool { return t.missing == 0 }); err != nil && !errors.Is(err, errStalled) {
		return err
	}
	r.report.rate("drain", t.received, t.lastReceived-began)
	return errors.Join(err, r.judge(t))
}

func (r *run) published(t tally) bool { return !t.publishing && (r.window == 0 || t.settled >= t.sent) }

// watch shows progress each second until the lanes are done.
func (r *run) watch(ctx context.Context, done func(tally) bool) (tally, error) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	defer r.gatherLatency()
	shown, shownAt, began := count(r.lanes), r.now(), r.now()
	for {
		select {
		case err := <-r.failed:
			return tally{}, err
		case <-ctx.Done():
			return tally{}, errInterrupted
		case <-ticker.C:
		}
		t, now := count(r.lanes), r.now()
		if ctx.Err() == nil && done(t) {
			return t, nil
		}
		if now-max(began, t.lastSent, t.lastReceived) > r.patience {
			return t, errStalled
		}
		if seconds := (now - shownAt).Seconds(); seconds >= 1 {
			p50, p99 := r.gatherLatency()
			_, _ = fmt.Fprintf(r.progress, "%4.0fs  sent %8.0f/s  received %8.0f/s  waiting %8d  latency p50 %.2f ms, p99 %.2f ms\n",
				(now - began).Seconds(), float64(t.sent-shown.sent)/seconds, float64(t.received-shown.received)/seconds, t.missing, p50, p99)
			shown, shownAt = t, now
		}
	}
}

// gatherLatency adds the lanes' latencies to the run's, and describes those that were new.
func (r *run) gatherLatency() (p50, p99 float64) {
	recent := newHistogram()
	for _, l := range r.lanes {
		l.mu.Lock()
		recent.Merge(l.latency.Histogram)
		l.latency.Reset()
		l.mu.Unlock()
	}
	r.latency.Merge(recent.Histogram)
	return recent.milliseconds(.5), recent.milliseconds(.99)
}

// judge reports the counts. A refused message is no fault: its publisher was told.
func (r *run) judge(t tally) error {
	r.report.add("sent", float64(t.sent))
	r.report.add("received", float64(t.received))
	r.report.add("refused", float64(t.refused))
	r.report.add("lost", float64(t.missing))
	r.report.add("repeated", float64(t.repeated))
	r.report.add("out_of_order", float64(t.disordered))
	if t.missing+t.repeated+t.disordered > 0 {
		return fmt.Errorf("of %d messages, %d never came, %d came again and %d came out of order", t.sent, t.missing, t.repeated, t.disordered)
	}
	return nil
}

func (r *run) declare(ctx context.Context) error {
	c, err := r.dial()
	if err != nil {
		return err
	}
	return r.repeat(ctx, "declares", func(i int) error { _, err := r.declareQueue(c, i); return err })
}

func (r *run) connect(ctx context.Context) error {
	return r.repeat(ctx, "connects", func(int) error { _, err := r.dial(); return err })
}

func (r *run) repeat(ctx context.Context, what string, step func(i int) error) error {
	times, began, shownAt := cmp.Or(r.count, 1000), r.now(), r.now()
	for i := range times {
		if ctx.Err() != nil {
			return errInterrupted
		}
		if err := step(int(i)); err != nil {
			return fmt.Errorf("after %d %s: %w", i, what, err)
		}
		if now := r.now(); now-shownAt >= time.Second {
			_, _ = fmt.Fprintf(r.progress, "%4.0fs  %d of %d %s\n", (now - began).Seconds(), i+1, times, what)
			shownAt = now
		}
	}
	r.report.rate(what, times, r.now()-began)
	return r.reportUsage(times)
}
