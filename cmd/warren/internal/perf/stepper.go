package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
)

// recountInterval is how often a count that has yet to settle is read again.
const recountInterval = 10 * time.Millisecond

// stepper measures an application. It runs the steps in stretches, between which the clock stops.
type stepper struct {
	*run
	// owner declares the queues, fills them and counts what is left.
	owner *worker
	crew  []*worker
	// moved rises with whatever shows that the broker has not stalled.
	moved atomic.Uint64

	// These sum up the stretches so far.
	steps     uint64
	took, cpu time.Duration
}

// stepping returns the mode that measures an application. It ends early, with a result, when it is interrupted.
func stepping(setUp func(*stepper) (application, error)) func(*run, context.Context) error {
	return func(r *run, ctx context.Context) (err error) {
		s := &stepper{run: r}
		r.failed = make(chan error, 1) // For the one server that an application may have.
		if s.owner, err = s.connectWorker(); err != nil {
			return err
		}
		app, err := setUp(s)
		if err != nil {
			return err
		}
		for range r.workerCount {
			w, err := s.connectWorker(app.prepare...)
			if err != nil {
				return err
			}
			s.crew = append(s.crew, w)
		}
		for most := cmp.Or(r.count, math.MaxInt64); s.steps < most && s.took < r.duration && ctx.Err() == nil; {
			if err := s.stretch(ctx, app, most); err != nil {
				return err
			}
		}
		return s.conclude(app)
	}
}

func (s *stepper) connectWorker(prepare ...amqp.Method) (*worker, error) {
	c, err := dialLibrary(s.url, s.patience)
	if err != nil {
		return nil, err
	}
	s.clients = append(s.clients, c)
	c.prepare(s.newMessage())
	return &worker{library: c, latency: newHistogram()}, callAll(c, append([]amqp.Method{&amqp.ChannelOpen{}}, prepare...)...)
}

// serve starts a consumer that handles and acks each message of a queue.
func (s *stepper) serve(queue string, handle func(*worker, *amqp091.Delivery) error) error {
	server, err := s.connectWorker(consuming(queue, serverPrefetch)...)
	if err != nil {
		return err
	}
	s.start(func() error {
		for {
			d, err := server.receive()
			if err != nil {
				return err
			}
			if err := errors.Join(handle(server, d), d.Ack(false)); err != nil {
				return err
			}
		}
	})
	return nil
}

// stretch takes steps until there have been most in all, or the time or the backlog is used up.
func (s *stepper) stretch(ctx context.Context, app application, most uint64) error {
	if b := app.backlog; b != nil {
		most = min(most, s.steps+b.stepsToFillFor())
		if err := s.supervise("messages published or confirmed", func() error { return b.fill(ctx, most) }); err != nil {
			return err
		}
	}
	before, err := readUsage(s.pids)
	if err != nil {
		return err
	}
	var claimed atomic.Uint64
	claimed.Store(s.steps)
	began := s.now()
	end := began + s.duration - s.took
	jobs := make([]func() error, len(s.crew))
	for i, w := range s.crew {
		jobs[i] = func() error {
			for last := s.now(); last < end && ctx.Err() == nil; s.moved.Add(1) {
				number := claimed.Add(1) - 1
				if number >= most {
					break
				}
				if err := app.step(w, number); err != nil {
					return err
				}
				now := s.now()
				w.latency.add(now - last)
				last = now
			}
			return nil
		}
	}
	if err := s.supervise("steps", jobs...); err != nil {
		return err
	}
	s.steps, s.took = min(claimed.Load(), most), s.took+s.now()-began
	after, err := readUsage(s.pids)
	s.cpu += after.cpu - before.cpu
	return err
}

// supervise runs jobs at once, and shows their progress each second. After an error some may
// still wait for the broker, until the run closes its clients.
func (s *stepper) supervise(unit string, jobs ...func() error) error {
	results := make(chan error, len(jobs))
	for _, job := range jobs {
		s.workers.Go(func() { results <- job() })
	}
	ticker := time.NewTicker(min(time.Second, s.patience))
	defer ticker.Stop()
	shown, shownAt, movedAt := s.moved.Load(), s.now(), s.now()
	for left := len(jobs); left > 0; {
		select {
		case err := <-s.failed:
			return err
		case err := <-results:
			if left--; err != nil {
				return err
			}
		case <-ticker.C:
			moved, now := s.moved.Load(), s.now()
			if moved > shown {
				movedAt = now
			} else if now-movedAt >= s.patience {
				return errStalled
			}
			_, _ = fmt.Fprintf(s.progress, "%4.0fs  %8.0f/s %s\n", now.Seconds(), float64(moved-shown)/(now-shownAt).Seconds(), unit)
			shown, shownAt = moved, now
		}
	}
	return nil
}

func (s *stepper) conclude(app application) error {
	for _, w := range s.crew {
		s.latency.Merge(w.latency.Histogram)
	}
	s.report.rate("steps", s.steps, s.took)
	s.reportLatency()
	if s.pids != nil {
		s.report.cpuEach(s.cpu, s.steps)
	}
	s.report.add("steps", float64(s.steps))
	if app.verify == nil {
		return nil
	}
	// What the workers hold is counted only once they have given it back.
	leave := make([]func() error, len(s.crew))
	for i, w := range s.crew {
		leave[i] = func() error { defer s.moved.Add(1); return w.channel.Close() }
	}
	if err := s.supervise("workers leaving", leave...); err != nil {
		return err
	}
	return app.verify(s.steps)
}

func (s *stepper) awaitDepth(queue string, want uint64) error {
	return s.awaitCount("the queue "+queue+" holds", want, func() (uint64, error) {
		defer time.AfterFunc(s.patience, s.owner.close).Stop()
		q, err := s.owner.channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		return uint64(q.Messages), err
	})
}

// awaitCount fails once a count of messages has been wrong, and the same, for the time of --patience.
func (s *stepper) awaitCount(what string, want uint64, read func() (uint64, error)) error {
	for last, movedAt := want, s.now(); ; {
		got, err := read()
		switch {
		case err != nil || got == want:
			return err
		case got != last:
			last, movedAt = got, s.now()
		case s.now()-movedAt >= s.patience:
			return fmt.Errorf("%s %d messages, and it should be %d", what, got, want)
		}
		select {
		case err := <-s.failed:
			return err
		case <-time.After(recountInterval):
		}
	}
}
