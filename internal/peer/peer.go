// Package peer connects the nodes of a cluster: mutual TLS derived from the
// cluster secret, and over it one-way messages and calls, by service.
//
// A node dials each peer once per Class and sends only on connections that it
// dialled; answers return on the same connection. A peer's connections live and
// die together.
//
// Invariant: what is sent to one peer in one class arrives in order and at most
// once, and any loss is reported to the sender's watchers as a disconnection.
//
// Each connection has one reading and one writing goroutine, and each peer one
// that dials. A sender may write a small frame itself, but never waits for the network.
package peer

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
)

// Service says which handler a message is for.
type Service uint8

// The services of a node. Values are part of the peer protocol.
const (
	ServiceRaft Service = iota + 1
	ServiceShard
	ServiceCluster
	ServiceManage
	ServiceReplyTo
	ServiceCore
	ServiceDelegation
	// ServiceUser is the first value that other packages may assign.
	ServiceUser Service = 16
)

// Class picks a connection, so that small messages never wait behind large ones.
type Class uint8

const (
	// Control is for tiny messages that must not be late: heartbeats, votes, freshness grants.
	Control Class = iota
	// Calls is for requests and their answers.
	Calls
	// Data is for the users' messages.
	Data
	// Bulk is for file copies.
	Bulk

	classCount
)

const (
	// MaxMessage is the most bytes in one message, request or answer.
	MaxMessage = 544 << 20

	maxQueuedBytes = 64 << 20
	// leastCopiedBytes is what may be copied for a connection however small the budget is.
	leastCopiedBytes = 20 << 20
	maxQueuedAnswers = 1 << 30 // An answer cannot be refused, so past this the connection ends.
	maxPendingCalls  = 16384
	maxRunningCalls  = 4096
	maxNameBytes     = 255
	handshakeTimeout = 5 * time.Second
)

var (
	// ErrUnreachable means that there is no connection. Nothing was sent.
	ErrUnreachable = errors.New("peer is not connected")
	// ErrBusy means that too much already waits for the peer. Nothing was sent.
	ErrBusy = errors.New("too much is queued for the peer")
	// ErrTooLarge refuses a message above MaxMessage. Nothing was sent.
	ErrTooLarge = errors.New("message is too large for a peer connection")
	// ErrLost means that the connection broke during a call, which may have run.
	ErrLost = errors.New("connection to the peer was lost")
	// ErrNoService means that the peer has no handler for the call.
	ErrNoService = errors.New("peer does not offer the service")
	// ErrClosed means that this node's mesh is closed.
	ErrClosed = errors.New("peer mesh is closed")
)

// RemoteError is the error that a peer's handler returned.
type RemoteError struct{ Text string }

func (e *RemoteError) Error() string { return e.Text }

// Options configures a Mesh.
type Options struct {
	// Name is what the other nodes call this one.
	Name string
	// Secret is shared by all nodes. Whoever has it is trusted.
	Secret string
	// Cluster identifies the cluster; empty means not known yet. Nodes with two
	// different identities refuse each other.
	Cluster string
	// Level is the newest feature level that this node supports; 0 means this build's.
	Level feature.Level
	// RequiredLevel is the level that a peer must support, until RequireLevel raises it.
	RequiredLevel feature.Level
	// Listener accepts the other nodes. The mesh closes it.
	Listener net.Listener
	// Advertise, if set, is tried by peers when their address for this node fails.
	Advertise string
	// Dial opens a connection to a peer; nil means TCP.
	Dial func(ctx context.Context, name, addr string) (net.Conn, error)
	Log  *slog.Logger
	// Budget is the node's. It is nil for a mesh on its own.
	Budget *budget.Budget
}

// Info describes a peer.
type Info struct {
	Name, Addr string
	// Cluster is the identity that the peer last gave.
	Cluster string
	// Level is the newest feature level that it last announced, or 0 if it has never answered.
	Level     feature.Level
	Connected bool
	LastHeard time.Time
}
