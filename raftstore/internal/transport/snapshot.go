package transport

import (
	"context"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/peer"
)

var errNoOffer = errors.New("the leader no longer offers that snapshot")

// openOffer lets one request at a time use an Offer, and none after its end.
type openOffer struct {
	mu    lock.Mutex
	offer Offer
}

func (o *openOffer) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.offer.Close()
	o.offer = nil
}

// InstallSnapshot implements raft.Transport. The follower installs the snapshot
// off its Raft loop, after it has copied whatever else it needs through Ask.
func (e *Endpoint) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, from io.Reader) error {
	f := e.follower(string(id), req.Term)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	go func() {
		defer cancel()
		for ctx.Err() == nil && e.replicatesTo(f.name, f.term) {
			clock.Sleep(ctx, callTimeout)
		}
	}()
	// Pin nothing for a follower that is away, and give Raft no error to back off from.
	for {
		a, err := e.sendHeartbeat(ctx, f.name, f.term)
		if err == nil && !a.ok {
			resp.Term = a.term
			return nil
		} else if err == nil {
			break
		} else if ctx.Err() != nil {
			return err
		}
		e.awaitPeer(ctx, f.name, err)
	}

	f.mu.Lock()
	f.Installing, f.stream = req.LastLogIndex, nil
	f.mu.Unlock()
	err := e.sendSnapshot(ctx, f, req, from)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Installing = 0; err == nil {
		f.Match = req.LastLogIndex
		resp.Term, resp.Success = req.Term, true
	}
	return err
}

func (e *Endpoint) sendSnapshot(ctx context.Context, f *follower, req *raft.InstallSnapshotRequest, from io.Reader) error {
	data := make([]byte, req.Size)
	if _, err := io.ReadFull(from, data); err != nil {
		return err
	}
	offer, err := e.replica.Offer(data)
	if err != nil {
		return err
	}
	if offer != nil {
		o := &openOffer{offer: offer}
		defer o.close()
		f.mu.Lock()
		f.offer = o
		f.mu.Unlock()
	}
	head := codec.AppendUints(e.head(opInstall), req.LastLogIndex, req.LastLogTerm, req.ConfigurationIndex)
	_, err = e.call(ctx, f.name, peer.Bulk, codec.AppendBytes(head, req.Configuration), data)
	return err
}

func (e *Endpoint) serveOffer(to string, request []byte) ([]byte, error) {
	var o *openOffer
	for _, f := range e.currentFollowers() {
		if f.name == to {
			f.mu.Lock()
			o = f.offer
			f.mu.Unlock()
		}
	}
	if o == nil {
		return nil, errNoOffer
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.offer == nil {
		return nil, errNoOffer
	}
	return o.offer.Serve(request)
}
