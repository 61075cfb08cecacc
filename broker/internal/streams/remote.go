package streams

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// A node without a replica asks a member for chunks, which keeps no state for it.
//
//	request:  | version | shard | stream | offset |
//	response: | version | outcome u8 | floor | { offset | span | arrival | length | data }... |
//
// Any member serves what it has. Only the leader waits for more, because it is the
// first to have it.
//
// From feature.Safekeeping on, a request of batchesVersion ends with a second offset. It asks
// for Machine.ReadBatches, and its response has those batches in place of chunks.
const (
	service        = peer.ServiceUser + 4
	chunksVersion  = 1
	batchesVersion = 2

	responseBytes = 512 << 10
	// leaderWait is how long the leader holds a request, and so how long a deposed
	// one can keep a reader waiting.
	leaderWait = 400 * time.Millisecond
	// A member that says nothing for silentAfter is given up, and the wait doubles,
	// so that a slow link still gets a large message through.
	silentAfter    = time.Second
	longestSilence = time.Minute
)

const (
	outcomeChunks = iota
	outcomeAskAnother
	outcomeDeleted
)

func (s *Service) serve(ctx context.Context, _ string, request []byte) ([]byte, error) {
	in := codec.NewReader(request)
	version := in.Version("a request for a stream's messages", batchesVersion)
	home, id, from := shard.ID(in.Uint()), wire.ID(in.Uint()), in.Uint()
	var through uint64
	if version == batchesVersion {
		through = in.Uint()
	}
	switch {
	case in.Err() != nil:
		return nil, in.Err()
	case version == chunksVersion:
		return s.serveChunks(ctx, home, id, from)
	}
	batches, err := s.readBatches(home, id, from, through)
	return appendRecords(head(outcomeChunks, 0), batches), err
}

func head(outcome byte, floor uint64) []byte {
	return codec.AppendUint(append(codec.AppendUint(nil, chunksVersion), outcome), floor)
}

func appendRecords(response []byte, records []message.Record) []byte {
	for _, r := range records {
		response = codec.AppendUints(response, r.Seq, uint64(r.Span))
		response = codec.AppendBytes(codec.AppendInt(response, r.At), r.Data)
	}
	return response
}

func (s *Service) serveChunks(ctx context.Context, home shard.ID, id wire.ID, from uint64) ([]byte, error) {
	r, err := s.openReplica(home, id)
	if errors.Is(err, ErrDeleted) {
		return head(outcomeDeleted, 0), nil
	} else if err != nil {
		return nil, err
	}
	defer r.Rest()
	chunks, err := r.read(from)
	if err == nil && len(chunks) == 0 {
		if !r.replica.Leading() {
			return head(outcomeAskAnother, 0), nil
		}
		ctx, cancel := context.WithTimeout(ctx, leaderWait)
		defer cancel()
		r.wait(ctx, from)
		chunks, err = r.read(from)
	}
	if err != nil {
		return nil, err
	}
	floor := r.Floor()
	response := head(outcomeChunks, floor)
	// If retention moves meanwhile, the next response says so.
	for len(chunks) > 0 && r.Floor() == floor {
		if response = appendRecords(response, chunks); len(response) >= responseBytes {
			break
		}
		chunks, _ = r.read(chunks[len(chunks)-1].End()) // The next request meets the error.
	}
	return response, nil
}

// remoteReader keeps to one member for as long as that serves it.
type remoteReader struct {
	member  int
	timeout time.Duration
	chunks  []message.Record
}

func (r *remoteReader) read(ctx context.Context, s *Service, stream *topology.Queue, from uint64) ([]message.Record, uint64, error) {
	request := codec.AppendUints(nil, chunksVersion, uint64(stream.Shard), uint64(stream.ID), from)
	return r.askMembers(ctx, s, shard.ID(stream.Shard), request)
}

func (r *remoteReader) askMembers(ctx context.Context, s *Service, home shard.ID, request []byte) ([]message.Record, uint64, error) {
	if s.options.Mesh == nil {
		return nil, 0, errNotHere
	}
	members := s.options.Shards.Members(home)
	for range members {
		if name := members[r.member%len(members)]; name != s.options.Mesh.Name() {
			if floor, err := r.ask(ctx, s.options.Mesh, name, request); err == nil {
				return r.chunks, floor, nil
			} else if errors.Is(err, ErrDeleted) {
				return nil, 0, err
			}
		}
		r.member++
	}
	return nil, 0, errNotHere
}

func (r *remoteReader) ask(ctx context.Context, mesh *peer.Mesh, member string, request []byte) (floor uint64, err error) {
	clear(r.chunks)
	r.chunks, r.timeout = r.chunks[:0], max(r.timeout, silentAfter)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	response, err := mesh.Call(ctx, member, peer.Bulk, service, request)
	if err != nil {
		if ctx.Err() != nil {
			r.timeout = min(2*r.timeout, longestSilence)
		}
		return 0, err
	}
	in := codec.NewReader(response)
	in.Version("a response with a stream's messages", chunksVersion)
	switch outcome := in.Byte(); outcome {
	case outcomeDeleted:
		return 0, ErrDeleted
	case outcomeAskAnother:
		return 0, errNotHere
	}
	r.timeout = silentAfter
	for floor = in.Uint(); in.Len() > 0; {
		r.chunks = append(r.chunks, message.Record{Seq: in.Uint(), Span: uint32(in.Uint()), At: in.Int(), Data: in.Bytes()})
	}
	return floor, in.Err()
}
