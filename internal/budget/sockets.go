package budget

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// fixedDescriptors covers listeners, databases, the lock and directories that are being synced.
	fixedDescriptors = 32
	// peerDescriptors is the four connections in each direction.
	peerDescriptors = 8
	// leastClients is how many clients a limit must leave room for.
	leastClients = 16
	// socketBytes is the memory that a node must have for each client: its goroutines, and the
	// small buffers that no pool counts.
	socketBytes = 64 << 10
	// unknownDescriptors stands in where the system has no limit to tell.
	unknownDescriptors = 1 << 20
	// logInterval spaces out what the log says of refusals.
	logInterval = 10 * time.Second
)

// Descriptors is how a node shares out its limit on open files.
type Descriptors struct {
	// Storage is for the files of logs and messages, Handshakes for sockets on the peer port that
	// have yet to show the secret, and Local for the data directory's socket.
	Storage, Handshakes, Local int
	// Shared is for peers first, and then for clients.
	Shared int
}

// ShareDescriptors shares out a limit, of which some are open already. Either is unknown if it
// is negative. It fails if a node with so many peers would have next to no clients.
func ShareDescriptors(limit, open int64, peers int) (Descriptors, error) {
	if limit < 0 || limit > unknownDescriptors {
		limit = unknownDescriptors
	}
	d := share(int(limit - max(open, 0)))
	if d.clients(peers) >= leastClients {
		return d, nil
	}
	least := int(limit)
	for share(least-int(max(open, 0))).clients(peers) < leastClients {
		least++
	}
	return d, fmt.Errorf("the limit on open files is %d, and this node needs at least %d: raise it with ulimit -n, or LimitNOFILE under systemd", limit, least)
}

func share(free int) Descriptors {
	d := Descriptors{Storage: min(max(free/4, 24), 4096), Handshakes: min(max(free/16, 8), 256), Local: min(max(free/32, 4), 256)}
	d.Shared = free - fixedDescriptors - d.Storage - d.Handshakes - d.Local
	return d
}

// clients leaves room for one peer more, so that a node can join while clients have all the rest.
func (d Descriptors) clients(peers int) int {
	if peers > 0 {
		peers++
	}
	return d.Shared - peers*peerDescriptors
}

// Sockets counts the sockets of clients, on all of a node's listeners together.
type Sockets struct {
	budget      *Budget
	descriptors atomic.Pointer[Descriptors]
	peers       atomic.Int64
	open        atomic.Int64
	logged      atomic.Pointer[time.Time]
}

// Sockets returns the node's count of sockets.
func (b *Budget) Sockets() *Sockets { return &b.sockets }

// SetDescriptors is called before the node's parts start.
func (s *Sockets) SetDescriptors(d Descriptors) { s.descriptors.Store(&d) }

// Descriptors returns what was set, or else the shares of a generous limit.
func (s *Sockets) Descriptors() Descriptors {
	if d := s.descriptors.Load(); d != nil {
		return *d
	}
	return share(unknownDescriptors)
}

// SetPeers says how many other nodes this one keeps connections to.
func (s *Sockets) SetPeers(peers int) { s.peers.Store(int64(peers)) }

// Limit returns how many sockets the node has descriptors and memory for.
func (s *Sockets) Limit() int64 {
	return max(0, min(int64(s.Descriptors().clients(int(s.peers.Load()))), 2*s.budget.Limit()/socketBytes))
}

// Take counts a socket, unless the limit has been reached.
func (s *Sockets) Take() bool {
	if s.open.Add(1) > s.Limit() {
		s.Release()
		return false
	}
	return true
}

// Release follows the close of a socket that was counted.
func (s *Sockets) Release() { s.open.Add(-1) }

// WorthLogging reports whether a refusal is the first for a while.
func (s *Sockets) WorthLogging() bool {
	last := s.logged.Load()
	return (last == nil || time.Since(*last) >= logInterval) && s.logged.CompareAndSwap(last, new(time.Now()))
}
