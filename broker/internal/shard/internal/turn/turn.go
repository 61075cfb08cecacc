// Package turn runs jobs one at a time and in order, with no lock held while they run.
//
// A job runs on the goroutine that brings it if no other job is running. Otherwise it waits
// in a queue for a goroutine of this package, so no caller ever does another's work.
package turn

import "sync"

// Queue orders jobs. What only its jobs touch needs no lock. The zero value is ready.
type Queue struct {
	mu      sync.Mutex
	busy    bool
	waiting []func()
}

// TryBegin takes the turn if it is free. The caller must then call End.
func (q *Queue) TryBegin() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	free := !q.busy
	q.busy = true
	return free
}

// End passes the turn on to the jobs that wait.
func (q *Queue) End() {
	q.mu.Lock()
	jobs := q.waiting
	q.waiting, q.busy = nil, len(jobs) > 0
	q.mu.Unlock()
	if len(jobs) > 0 {
		go q.run(jobs...)
	}
}

func (q *Queue) run(jobs ...func()) {
	defer q.End()
	for _, job := range jobs {
		job()
	}
}

// Do runs a job now if the turn is free, and otherwise later. It never waits for another job.
func (q *Queue) Do(job func()) {
	q.mu.Lock()
	busy := q.busy
	if q.busy = true; busy {
		q.waiting = append(q.waiting, job)
	}
	q.mu.Unlock()
	if !busy {
		q.run(job)
	}
}

// Await runs a job and returns once it has ended. A job must not call it.
func (q *Queue) Await(job func()) {
	done := make(chan struct{})
	q.Do(func() {
		defer close(done)
		job()
	})
	<-done
}
