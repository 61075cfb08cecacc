package transport

import (
	"errors"

	"github.com/warrenmq/warren/internal/codec"
)

var errUnverified = errors.New("this replica is blank or stale, and the other voters have not confirmed the leader")

// checkLeader keeps an abstainer from following a leader that has been replaced.
// The replica may have forgotten the newer term, and its acknowledgements would
// then complete a second majority. So the leader must first show one without it,
// unless the replica has voted for it in a full election.
func (e *Endpoint) checkLeader(leader string, term uint64) error {
	if !e.replica.Abstaining() || term == e.verifiedTerm.Load() || term < e.raft.Load().CurrentTerm() {
		return nil // Raft itself refuses an older term.
	}
	a, err := e.request(e.ctx, leader, codec.AppendUint(e.head(opVerify), term))
	if err != nil || !a.ok {
		return errUnverified
	}
	e.verifiedTerm.Store(term)
	return nil
}

// doubts reports whether a stale replica has yet to check a leader, and begins to. It answers no
// heartbeat of that leader meanwhile. One that has too few other followers to pass the check thus
// steps down, and makes way for a full election.
func (e *Endpoint) doubts(leader string, term uint64) bool {
	if !e.replica.Stale() || term == e.verifiedTerm.Load() {
		return false
	}
	if e.verifying.CompareAndSwap(false, true) {
		go func() {
			defer e.verifying.Store(false)
			_ = e.checkLeader(leader, term) // The next heartbeat tries again.
		}()
	}
	return true
}
