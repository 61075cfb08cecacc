// Package crashdisk is a disk.FS for tests that can lose power, fill up, stall
// or fail any call.
//
// It works on real paths and never calls fsync. Every change goes straight to
// the real file, and the disk remembers how to undo it until it is synced.
// Losing power undoes a seeded choice of what is remembered.
//
// Invariant: a sector is written whole or not at all, and changes to one name
// keep their order. Nothing else that is unsynced can be relied on.
package crashdisk

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
)

// ErrPowerLost fails every call after LosePower or Kill.
var ErrPowerLost = errors.New("the disk lost power")

// Op is a kind of call.
type Op string

// The calls that Inject sees.
const (
	OpOpen        Op = "open"
	OpCreate      Op = "create"
	OpRead        Op = "read"
	OpWrite       Op = "write"
	OpSync        Op = "sync"
	OpTruncate    Op = "truncate"
	OpPreallocate Op = "preallocate"
	OpRename      Op = "rename"
	OpLink        Op = "link"
	OpRemove      Op = "remove"
	OpList        Op = "list"
	OpMkdir       Op = "mkdir"
	OpSyncDir     Op = "syncdir"
	OpLock        Op = "lock"
	OpFreeSpace   Op = "freespace"
	OpGuard       Op = "guard"
)

func (op Op) changes() bool {
	return op != OpOpen && op != OpRead && op != OpList && op != OpLock && op != OpFreeSpace
}

// Disk is one life of one node's disk: it ends with LosePower or Kill.
type Disk struct {
	*volume // Its mutex guards the fields below too.

	inject    func(Op, string) error
	stalls    int
	resumed   *sync.Cond
	countdown int // Changing calls until the fuse blows; 0 when there is none.
	fuse      func()
	fenced    bool
	failure   error // Of the real disk, while undoing changes.
	locks     []io.Closer
	guards    sync.WaitGroup
	lost      chan struct{}
}

var _ disk.FS = (*Disk)(nil)

// New returns a disk on which all that exists already is durable.
func New() *Disk {
	return newLife(&volume{files: map[string]*inode{}, dirs: map[string][]nameChange{}, free: -1})
}

func newLife(v *volume) *Disk {
	return &Disk{volume: v, resumed: sync.NewCond(&v.mu), lost: make(chan struct{})}
}

// LosePower fails every later call, leaves the files as a power cut might,
// waits for running Guards and releases the locks. Restart on a New disk.
// Calling it again only waits, and returns the same result.
func (d *Disk) LosePower(seed uint64) error {
	d.mu.Lock()
	d.cutPower(seed)
	d.mu.Unlock()
	<-d.lost
	return d.failure
}

// LosePowerAfter makes the power go in place of the calls-th changing call from now.
func (d *Disk) LosePowerAfter(calls int, seed uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.countdown, d.fuse = max(calls, 1), func() { d.cutPower(seed) }
}

// Kill ends this life as kill -9 does, losing nothing. The disk it returns is
// for the next life, and still knows what is unsynced.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	d.fence()
	d.mu.Unlock()
	<-d.lost
	return newLife(d.volume)
}

// KillAfter ends this life in place of the calls-th changing call from now.
// Kill then gives the next one.
func (d *Disk) KillAfter(calls int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.countdown, d.fuse = max(calls, 1), d.fence
}

// Lost is closed once this life has ended and the files are in their final state.
func (d *Disk) Lost() <-chan struct{} { return d.lost }

// Inject has hook called before every call, which fails with the hook's error.
// The hook may block, and runs on many goroutines at once. Nil removes it.
func (d *Disk) Inject(hook func(op Op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inject = hook
}

// SetFreeSpace sets what FreeSpace reports. Growing files use it up and then
// fail with ENOSPC, and removals give it back. Negative means the real disk's.
func (d *Disk) SetFreeSpace(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = bytes
}

// Stall blocks every call until resume is called or this life ends.
func (d *Disk) Stall() (resume func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalls++
	return sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stalls--
		d.resumed.Broadcast()
	})
}

func (d *Disk) cutPower(seed uint64) {
	if !d.fenced {
		d.failure = d.forget(seed)
		d.fence()
	}
}

func (d *Disk) fence() {
	if d.fenced {
		return
	}
	d.fenced = true
	d.resumed.Broadcast()
	locks := d.locks
	go func() { // The caller may itself be inside a Guard.
		d.guards.Wait()
		for _, lock := range locks {
			_ = lock.Close() // Its holder may have closed it already.
		}
		close(d.lost)
	}()
}

// call runs work with the mutex held, unless a fault comes first.
func (d *Disk) call(op Op, path string, work func() error) error {
	d.mu.Lock()
	hook, fenced := d.inject, d.fenced
	d.mu.Unlock()
	if hook != nil && !fenced {
		if err := hook(op, path); err != nil {
			return &fs.PathError{Op: string(op), Path: path, Err: err}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.stalls > 0 && !d.fenced {
		d.resumed.Wait()
	}
	if d.countdown > 0 && op.changes() {
		if d.countdown--; d.countdown == 0 {
			d.fuse()
		}
	}
	if d.fenced {
		return &fs.PathError{Op: string(op), Path: path, Err: ErrPowerLost}
	}
	return work()
}

// Guard implements disk.FS. Whatever work writes counts as durable.
func (d *Disk) Guard(work func() error) error {
	if err := d.call(OpGuard, "", func() error { d.guards.Add(1); return nil }); err != nil {
		return err
	}
	defer d.guards.Done()
	err := work()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fenced {
		return errors.Join(err, ErrPowerLost)
	}
	return err
}
