package streams

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// ErrDeleted ends the readers of a deleted stream.
var ErrDeleted = errors.New("the stream was deleted")

var errNotHere = errors.New("this node has no replica of the stream that it can read")

// A reader that finds no replica to read tries again, ever more slowly.
const (
	firstPause   = time.Millisecond
	longestPause = 250 * time.Millisecond
)

const (
	// largestRead is a block with one message of the usual largest size.
	largestRead = 16 << 20
	// recordBytes is what a chunk costs a reader besides its data.
	recordBytes = 48
)

// Reader follows one stream from an offset on.
type Reader struct {
	service *Service
	stream  *topology.Queue
	next    uint64
	warned  time.Time
	memory  budget.Account // For the chunks of the last Read.

	local   *replicaReader
	unwatch func()
	remote  remoteReader
}

// Open returns a reader for an offset that Batch.Seek gave. One past the end is waited
// for, and one that retention has passed counts as overtaken.
func (s *Service) Open(stream *topology.Queue, offset uint64) *Reader {
	return &Reader{service: s, stream: stream, next: offset, memory: budget.Account{Pool: budget.NewPool(math.MaxInt64)}}
}

// Read waits for the next chunks, which are valid until the next call. The very first
// may begin before the reader's offset. The error is ErrDeleted or that of ctx: a
// replica that fails is replaced by another.
func (r *Reader) Read(ctx context.Context) ([]message.Record, error) {
	for pause := firstPause; ctx.Err() == nil; {
		chunks, floor, err := r.readOnce(ctx)
		switch {
		case len(chunks) > 0:
			if floor > r.next {
				r.noteOvertaken(floor)
			}
			r.next = chunks[len(chunks)-1].End()
			return chunks, nil
		case errors.Is(err, ErrDeleted):
			return nil, ErrDeleted
		case err != nil:
			clock.Sleep(ctx, pause)
			pause = min(2*pause, longestPause)
		}
	}
	return nil, ctx.Err()
}

// readOnce may return no chunks and no error, after it has waited for some.
func (r *Reader) readOnce(ctx context.Context) (chunks []message.Record, floor uint64, err error) {
	r.rest()
	if r.local == nil {
		r.local, err = r.service.openReplica(shard.ID(r.stream.Shard), r.stream.ID)
		if errors.Is(err, ErrDeleted) {
			return nil, 0, err
		} else if err != nil {
			if err := r.memory.Pool.Acquire(ctx, 0); err != nil {
				return nil, 0, err
			}
			chunks, floor, err = r.remote.read(ctx, r.service, r.stream, r.next)
			r.count(chunks)
			return chunks, floor, err
		}
		// A watched follower hears of each commit at once, not with the next append.
		r.remote, r.unwatch = remoteReader{}, r.local.replica.Watch()
	}
	if chunks, err = r.readLocal(ctx); err != nil {
		r.Close()
		return nil, 0, err
	}
	if len(chunks) == 0 {
		r.local.wait(ctx, r.next)
	}
	return chunks, r.local.Floor(), nil
}

// readLocal waits for room in the budget. The size of a block is known only once it has been read,
// so no more read at once than there would be room for if each met a message of the largest size.
func (r *Reader) readLocal(ctx context.Context) ([]message.Record, error) {
	loads := r.service.options.Shards.Budget().Pool(budget.StreamLoads)
	if err := loads.Acquire(ctx, largestRead); err != nil {
		return nil, err
	}
	defer loads.Release(largestRead)
	if err := r.memory.Pool.Acquire(ctx, 0); err != nil {
		return nil, err
	}
	chunks, err := r.local.read(r.next)
	r.count(chunks)
	return chunks, err
}

func (r *Reader) count(chunks []message.Record) {
	var bytes int64
	for i := range chunks {
		bytes += int64(len(chunks[i].Data)) + recordBytes
	}
	r.memory.Set(bytes)
}

func (r *Reader) rest() {
	if r.local != nil {
		r.local.Rest()
	}
	r.remote.chunks = nil
	r.memory.Set(0)
}

// KeepToBudget makes the reader wait for room in the node's budget. It comes before the first Read,
// from a caller that heeds Crowded.
func (r *Reader) KeepToBudget() {
	r.memory.Pool = r.service.options.Shards.Budget().Pool(budget.StreamReads)
}

// Crowded reports whether the caller must Rewind before it waits for its client.
func (r *Reader) Crowded() bool { return r.memory.Held() > 0 && r.memory.Pool.Crowded() }

// Rewind lets go of the chunks of the last Read. The next begins with the one that holds offset.
func (r *Reader) Rewind(offset uint64) {
	r.rest()
	r.next = offset
}

func (r *Reader) noteOvertaken(floor uint64) {
	r.service.overtaken.Add(1)
	if time.Since(r.warned) > warnEvery {
		r.warned = time.Now()
		r.service.options.Log.Warn("Retention overtook a stream reader, which goes on from the oldest message",
			"vhost", r.stream.VHost, "stream", r.stream.Name, "offset", r.next, "oldest", floor)
	}
}

// Close lets go of the replica. It must not overlap a Read.
func (r *Reader) Close() {
	if r.rest(); r.local != nil {
		r.unwatch()
		r.local = nil
	}
}

// replicaReader reads a replica on this node.
type replicaReader struct {
	*queue.StreamReader
	replica *replica.Replica
}

func (s *Service) openReplica(home shard.ID, id wire.ID) (*replicaReader, error) {
	r := &replicaReader{replica: s.options.Replicas.Get(home)}
	if r.replica == nil {
		return nil, errNotHere
	}
	err := r.replica.View(func(m *queue.Machine) error {
		var status wire.Status
		switch r.StreamReader, status = m.OpenStream(id); status {
		case wire.OK:
			return nil
		case wire.NotFound:
			return ErrDeleted
		}
		return errNotHere
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *replicaReader) read(from uint64) ([]message.Record, error) {
	chunks, err := r.Read(from)
	if errors.Is(err, disk.ErrCorrupt) {
		// A damaged block is repaired or given up while the reader pauses. Anything worse halts the replica.
		_ = r.replica.View(func(*queue.Machine) error { return err })
	}
	return chunks, err
}

func (r *replicaReader) wait(ctx context.Context, from uint64) {
	select {
	case <-r.Grown(from):
	case <-ctx.Done():
	}
}
