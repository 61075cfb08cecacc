package raftstore

import (
	"context"
	"io"

	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// Entry is a committed proposal.
type Entry struct {
	Index uint64
	// Data may be kept but not changed.
	Data []byte
	// Result, if Apply sets it, goes to the proposer when that is this replica.
	Result any
}

// Machine is the replicated state of a Group. Its methods are never called
// concurrently. An error from Apply or Restore stops the replica.
type Machine interface {
	// Apply takes entries in log order. It must not keep the slice.
	Apply(entries []Entry) error
	// Snapshot captures the state quickly, to be saved while Apply goes on.
	Snapshot() (Snapshot, error)
	// Restore replaces the state with that of a snapshot.
	Restore(from io.Reader) error
}

// Preparer is a Machine with work to do ahead of Snapshot, so that Snapshot can be quick.
type Preparer interface {
	// PrepareSnapshot runs concurrently with the methods of Machine.
	PrepareSnapshot()
}

// Snapshot is a captured state.
type Snapshot interface {
	// Save writes the state, and makes durable whatever else it refers to.
	Save(to io.Writer) error
	// Done is called last. If saved, the snapshot is durable and older ones are gone.
	Done(saved bool)
}

// BulkMachine is a Machine whose snapshots refer to data in files of its own,
// which a follower must copy before it can restore one. Both methods run
// concurrently with those of Machine.
type BulkMachine interface {
	Machine
	// Offer keeps the data of one of this replica's snapshots available.
	Offer(snapshot io.Reader) (Offer, error)
	// Fetch durably copies what the leader's snapshot needs and this replica
	// lacks; ask reaches the leader's Offer. It is called again after a failure,
	// and must leave the replica's own snapshot restorable.
	Fetch(ctx context.Context, snapshot io.Reader, ask func(request []byte) ([]byte, error)) error
}

// Offer answers the requests of one Fetch, one at a time.
type Offer = transport.Offer
