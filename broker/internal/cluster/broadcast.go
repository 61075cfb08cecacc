package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/peer"
)

const (
	// shortTrip is the round trip below which only one message is on its way at a time. Changes
	// that come meanwhile share the next, which saves more in system calls than the wait costs.
	shortTrip = time.Millisecond
	// maxUnanswered is how many messages may be on their way to peers that are further off.
	maxUnanswered = 16
)

// broadcast sends the changes under one delegation to the other nodes, in order.
type broadcast struct {
	mesh  *peer.Mesh
	peers []string
	// failed is called when a peer may lack a change. It must not block.
	failed func()

	mu         sync.Mutex
	unanswered int
	trip       time.Duration // The shortest that all peers have taken to answer.
	next       []byte        // The changes that wait.
	nextSent   chan struct{} // What add has returned for those.
}

// add returns a channel that is closed once every peer has the change, and all before it.
func (b *broadcast) add(change *topology.DelegatedChange) (sent chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.nextSent = make(chan struct{})
	}
	b.next, sent = topology.AppendDelegated(b.next, change), b.nextSent
	if b.unanswered == 0 || b.trip >= shortTrip && b.unanswered < maxUnanswered {
		b.flush()
	}
	return sent
}

// flush is called with mu held.
func (b *broadcast) flush() {
	request, sent := b.next, b.nextSent
	if b.next = nil; len(b.peers) == 0 {
		close(sent)
		return
	}
	b.unanswered++
	var answers atomic.Int32
	began := time.Now()
	answered := func(_ []byte, err error) {
		if err != nil {
			b.failed()
		} else if int(answers.Add(1)) == len(b.peers) {
			b.finish(sent, time.Since(began))
		}
	}
	for _, name := range b.peers {
		if b.mesh.Start(name, peer.Calls, peer.ServiceDelegation, answered, request) != nil {
			b.failed()
		}
	}
}

func (b *broadcast) finish(sent chan struct{}, trip time.Duration) {
	close(sent)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.trip == 0 || trip < b.trip {
		b.trip = trip
	}
	if b.unanswered--; b.next != nil {
		b.flush()
	}
}
