//go:build linux

package main

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// fineTimer sleeps on a timerfd. An idle Go program rounds its own timers up to a millisecond.
type fineTimer struct {
	fd   int
	file *os.File
}

func newFineTimer() (fineTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return fineTimer{fd, os.NewFile(uintptr(fd), "timer")}, err
}

func (t fineTimer) sleepUntil(due time.Time) error {
	wait := time.Until(due)
	if wait <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(wait.Nanoseconds())}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

// timed is an item that is not to be acted on before its time.
type timed[T any] struct {
	item T
	due  time.Time
}

// delays is what the delaying of links and of syncs shares.
type delays struct {
	fail func(error)
	// A busy machine ends each delay late, by overshoot in all.
	ended, overshoot atomic.Int64
}

// takeOvershoot returns the mean since the last call.
func (d *delays) takeOvershoot() time.Duration {
	return time.Duration(d.overshoot.Swap(0) / max(1, d.ended.Swap(0))).Round(time.Microsecond)
}

// actWhenDue acts on items in their order, until the channel is closed.
func actWhenDue[T any](d *delays, items <-chan timed[T], act func(T)) {
	timer, err := newFineTimer()
	d.fail(err)
	for next := range items {
		d.fail(timer.sleepUntil(next.due))
		d.ended.Add(1)
		d.overshoot.Add(int64(time.Since(next.due)))
		act(next.item)
	}
	d.fail(timer.file.Close())
}
