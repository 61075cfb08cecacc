// Package shard connects a node to the leader of every shard, wherever that is. It is the node's
// end; package replica is the other.
//
// A Link numbers batches of commands, and keeps each until a report says that it was applied. The
// numbering, and all that the node holds in the shard, belong to an epoch, which outlasts changes
// of leader and ends when either side gives up on the other. The Manager owns the links, and the
// Transport carries their messages.
//
// Invariants: within an epoch each batch is applied once and in order, and each event is handled
// once and in order, whoever leads. When an epoch ends, all that was pending in it fails, so no
// caller waits for ever.
//
// A link has one lock, which is never held while another is taken, an item is sent or a callback
// runs. Sending and callbacks are each kept in order by passing a turn between goroutines.
package shard

import (
	"errors"
	"fmt"
	"strconv"
)

// ID names a shard: a Raft group, or the classic queues of one node.
type ID uint32

const localBit = 1 << 31

// Local returns the shard of a node's classic queues.
func Local(node uint64) ID { return ID(node) | localBit }

// Classic reports whether the shard holds the classic queues of a node.
func (id ID) Classic() bool { return id&localBit != 0 }

// String is also the name of the shard's Raft group.
func (id ID) String() string {
	if id.Classic() {
		return "classic-" + strconv.Itoa(int(id&^localBit))
	}
	return "shard-" + strconv.Itoa(int(id))
}

var (
	// ErrLinkReset fails what was pending when a shard ended this node's epoch.
	// It may or may not have taken effect.
	ErrLinkReset = errors.New("this node lost contact with the queue for too long, or the queue's node restarted")
	// ErrClosed means that this node, or its replica, has stopped.
	ErrClosed = errors.New("the node is shutting down")
)

// UnavailableError says that a shard does not answer. Its text is fit for clients.
type UnavailableError struct {
	Shard ID
	// Node is the home of a classic shard, if that is known.
	Node string
}

func (e *UnavailableError) Error() string {
	switch {
	case !e.Shard.Classic():
		return fmt.Sprintf("%s has no leader that answers: most of its members are down or inaccessible", e.Shard)
	case e.Node == "":
		return "the queue's home node is down or inaccessible"
	default:
		return fmt.Sprintf("the queue's home node '%s' is down or inaccessible", e.Node)
	}
}
