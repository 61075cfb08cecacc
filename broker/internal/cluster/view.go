package cluster

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/wake"
)

// maxEarly bounds the messages that wait for this node's log to catch up with their sender's.
const maxEarly = 256

var errBehind = errors.New("this node's topology is far behind")

// view is the topology that this node serves by: that of the log, and on top of it the changes
// that nodes have made under their delegations.
type view struct {
	state atomic.Pointer[topology.State]
	// changed leaves out other nodes' uncommitted changes, which no loop here has to act on.
	changed wake.Broadcast
	// delegationsChanged is for the log's changes to delegations.
	delegationsChanged wake.Broadcast

	mu    sync.Mutex      // Held to replace state, and never across a wait.
	early []remoteChanges // In the order of their arrival.
}

// remoteChanges is one message from a node that has a delegation.
type remoteChanges struct {
	changes []*topology.DelegatedChange
	answer  func([]byte, error)
}

// follow takes the log's next State.
func (v *view) follow(old, committed *topology.State) {
	v.mu.Lock()
	v.state.Store(v.state.Load().Rebase(committed))
	var answers []func()
	early := v.early
	v.early = nil
	for _, remote := range early {
		if waits, err := v.takeRemote(remote); !waits {
			answers = append(answers, func() { remote.answer(nil, err) })
		}
	}
	v.mu.Unlock()
	for _, answer := range answers {
		answer()
	}
	v.changed.Raise()
	if !committed.SameDelegations(old) {
		v.delegationsChanged.Raise()
	}
}

// applyOwn applies a change under this node's delegation.
func (v *view) applyOwn(change *topology.DelegatedChange) topology.Result {
	v.mu.Lock()
	defer v.mu.Unlock()
	next, result := v.state.Load().ApplyDelegated(change)
	v.state.Store(next)
	return result
}

// receive runs on the mesh's reader. It answers once this node routes by the changes.
func (v *view) receive(_ string, request []byte, answer func([]byte, error)) {
	changes, err := topology.DecodeDelegated(request)
	waits := false
	if err == nil {
		v.mu.Lock()
		waits, err = v.takeRemote(remoteChanges{changes, answer})
		v.mu.Unlock()
	}
	if !waits {
		answer(nil, err)
	}
}

// takeRemote applies changes, or keeps them until the log has come as far as their sender's had.
// That keeps each sender's order, since its Version never falls. The caller holds mu.
func (v *view) takeRemote(remote remoteChanges) (waits bool, err error) {
	state := v.state.Load()
	if remote.changes[len(remote.changes)-1].Version > state.Version {
		if len(v.early) == maxEarly {
			return false, errBehind
		}
		v.early = append(v.early, remote)
		return true, nil
	}
	next, result := state.ApplyDelegated(remote.changes...)
	if result.Err != nil {
		return false, result.Err
	}
	v.state.Store(next)
	return false, nil
}
