package core

import (
	"context"
	"io"
	"math/bits"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/spool"
)

const (
	// maxStaged bounds a session's unfinished messages and uncommitted publishes
	// together, unless two of the largest messages are more.
	maxStaged = 256 << 20
	// roomRetry is how often a message that fits neither memory nor the disk asks again.
	roomRetry = 20 * time.Millisecond
	// trustFactor is how many bytes are allocated for each that has come, so that a
	// client cannot make the node allocate by claiming a size.
	trustFactor = 16
)

// stage counts bytes that the session keeps until its client says more.
func (s *Session) stage(bytes int) error {
	limit := max(maxStaged, 2*s.core.settings.Protocol.MaxMessageSize)
	if s.staged.Add(int64(bytes)) > limit {
		return refusal.Errorf(refusal.Exhausted, "unfinished messages and uncommitted transactions exceed the connection's limit of %d bytes", limit)
	}
	return nil
}

// unstage undoes stage, also one that failed.
func (s *Session) unstage(bytes int) { s.staged.Add(-int64(bytes)) }

// takeUnfinished takes memory for a client to keep, unless that client would then have more than
// half of what is left. So large holders go to the spool first, and leave room for small ones.
func (s *Session) takeUnfinished(account *budget.Account, bytes int64) bool {
	pool := s.core.pool(budget.Unfinished)
	if s.staged.Load()+bytes > pool.Free()/2 || !pool.TryTake(bytes) {
		return false
	}
	account.Pool = pool
	account.Adopt(bytes)
	return true
}

func errNoRoom(cause error) error {
	return refusal.Errorf(refusal.Exhausted, "the node has no memory left for unfinished messages and uncommitted transactions, and cannot spool them: %v", cause)
}

// Assembly puts together a message that arrives in pieces. It has room for the whole from the
// start, in memory or in the spool, so it can always be finished, and a client that never
// finishes it holds up nobody. It belongs to one goroutine at a time. The zero value is not in use.
type Assembly struct {
	session    *Session
	size, have int
	account    budget.Account
	buffer     *[]byte
	file       *spool.File
}

// Active reports whether the assembly is between Begin and End.
func (a *Assembly) Active() bool { return a.session != nil }

// Missing returns how many bytes are still to come.
func (a *Assembly) Missing() int { return a.size - a.have }

// Begin finds room for size bytes. It waits only if memory and the disk are both short, and calls
// beforeWaiting first. End must follow, also after an error.
func (a *Assembly) Begin(ctx context.Context, s *Session, size int, beforeWaiting func()) error {
	*a = Assembly{session: s, size: size}
	for room := int64(bufferSize(size)); !s.takeUnfinished(&a.account, room); {
		var err error
		if a.file, err = s.core.spool.Create(int64(size)); err == nil {
			return nil
		}
		if pool := s.core.pool(budget.Unfinished); pool.TryAcquire(room) {
			a.account.Pool = pool
			a.account.Adopt(room)
			return nil
		}
		if s.staged.Load() > 0 {
			return errNoRoom(err) // It might be waiting for itself.
		}
		beforeWaiting()
		s.CountSlowed(+1)
		clock.Sleep(ctx, roomRetry)
		if s.CountSlowed(-1); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Append adds a piece of at most Missing bytes.
func (a *Assembly) Append(piece []byte) error {
	a.have += len(piece)
	if err := a.session.stage(len(piece)); err != nil {
		return err
	}
	if a.file != nil {
		if err := a.file.Append(piece); err != nil {
			return errNoRoom(err)
		}
		return nil
	}
	buffers := &a.session.core.buffers
	if old := a.buffer; old == nil || cap(*old) < a.have {
		if a.buffer = buffers.get(min(a.size, trustFactor*a.have)); old != nil {
			*a.buffer = append(*a.buffer, *old...)
			buffers.put(old)
		}
	}
	*a.buffer = append(*a.buffer, piece...)
	return nil
}

// Bytes returns the whole, which is valid until End. A spooled one waits for its turn.
func (a *Assembly) Bytes(ctx context.Context, beforeWaiting func()) ([]byte, error) {
	if s := a.session; a.file != nil {
		if err := s.reload(ctx, &a.account, int64(a.size), beforeWaiting); err != nil {
			return nil, err
		}
		a.buffer = s.core.buffers.get(a.size)
		*a.buffer = (*a.buffer)[:a.size]
		if _, err := io.ReadFull(a.file.Open(), *a.buffer); err != nil {
			return nil, errSpool(err)
		}
	}
	return *a.buffer, nil
}

func errSpool(cause error) error {
	return refusal.Errorf(refusal.Unavailable, "a message was lost in the spool, and has not been published: %v", cause)
}

// reload takes the memory to read from the spool. It also waits until the links have room, so
// that the bytes stay on disk for as long as they could not be sent anyway.
func (s *Session) reload(ctx context.Context, account *budget.Account, bytes int64, beforeWaiting func()) error {
	account.Pool = s.core.pool(budget.Reloaded)
	if err := s.acquire(ctx, account.Pool, bytes, beforeWaiting); err != nil {
		return err
	}
	account.Adopt(bytes)
	return s.acquire(ctx, s.core.pool(budget.Unconfirmed), 0, beforeWaiting)
}

// End lets go of everything. It does nothing to an assembly that is not in use.
func (a *Assembly) End() {
	if !a.Active() {
		return
	}
	if a.buffer != nil {
		a.session.core.buffers.put(a.buffer)
	}
	if a.file != nil {
		a.file.Remove()
	}
	a.session.unstage(a.have)
	a.account.Set(0)
	*a = Assembly{}
}

// Buffers of up to 1<<largestClass bytes are powers of two, and are used again.
const largestClass = 23

type bufferPools [largestClass + 1]sync.Pool

func classOf(size int) int { return bits.Len(uint(max(size, 1) - 1)) }

func bufferSize(size int) int {
	if class := classOf(size); class <= largestClass {
		return 1 << class
	}
	return size
}

func (p *bufferPools) get(size int) *[]byte {
	if class := classOf(size); class <= largestClass {
		if buffer, ok := p[class].Get().(*[]byte); ok {
			return buffer
		}
	}
	return new(make([]byte, 0, bufferSize(size)))
}

func (p *bufferPools) put(buffer *[]byte) {
	if class := classOf(cap(*buffer)); class <= largestClass {
		*buffer = (*buffer)[:0]
		p[class].Put(buffer)
	}
}
