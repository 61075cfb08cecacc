package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

var errNoLoan = errors.New("the leader no longer offers that snapshot")

// loan lets one request at a time use a Loan, and none after its end.
type loan struct {
	mu   sync.Mutex
	lent Loan
}

func (l *loan) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lent.Close()
	l.lent = nil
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
			select {
			case <-time.After(callTimeout):
			case <-ctx.Done():
			}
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
	lent, err := e.replica.Lend(data)
	if err != nil {
		return err
	}
	if lent != nil {
		l := &loan{lent: lent}
		defer l.close()
		f.mu.Lock()
		f.loan = l
		f.mu.Unlock()
	}
	head := appendUints(e.head(opInstall), req.LastLogIndex, req.LastLogTerm, req.ConfigurationIndex)
	_, err = e.call(ctx, f.name, peer.Bulk, codec.AppendBytes(head, req.Configuration), data)
	return err
}

func (e *Endpoint) serveLoan(to string, request []byte) ([]byte, error) {
	var l *loan
	for _, f := range e.currentFollowers() {
		if f.name == to {
			f.mu.Lock()
			l = f.loan
			f.mu.Unlock()
		}
	}
	if l == nil {
		return nil, errNoLoan
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lent == nil {
		return nil, errNoLoan
	}
	return l.lent.Serve(request)
}
