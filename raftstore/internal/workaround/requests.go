package workaround

import (
	"slices"

	"github.com/hashicorp/raft"
)

// Deliver runs a request on Raft's loop and returns the response, or nil if Raft has stopped.
type Deliver func(request any) any

// Header is that of a request from a member, whose name is both its id and its address.
func Header(from string) raft.RPCHeader {
	name := []byte(from)
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: name, Addr: name}
}

// IsHeartbeat tells a leader's heartbeats from its appends, as the library's own transport does.
// Ours answers them off Raft's loop, which may be waiting for the disk, and passes on only enough
// of them to keep Raft's timer quiet. The library's fast path for this races with that loop.
//
// It is safe because the answer to a heartbeat counts toward no commit and no vote.
func IsHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// Heartbeat tells Raft of a term and its leader. Having no entries and no commit index, it can
// change neither the log nor what is applied.
func Heartbeat(leader string, term uint64) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{RPCHeader: Header(leader), Term: term}
}

// Campaign starts an election now. The library has no call for that, and its timers take one to
// two seconds. A follower obeys a TimeoutNow, but a candidate does not, so a heartbeat from nobody
// first makes it a follower. After an earlier TimeoutNow only a newer term's does.
//
// It is safe because Raft lets any member step down, raise its term or campaign at any time. The
// heartbeats name no leader, and the election itself follows all the library's rules.
func Campaign(r *raft.Raft, self string, deliver Deliver) {
	// This one also keeps a follower from becoming a candidate before the TimeoutNow.
	if r.State() != raft.Leader {
		deliver(Heartbeat("", r.CurrentTerm()))
	}
	if r.State() == raft.Candidate {
		deliver(Heartbeat("", r.CurrentTerm()+1))
	}
	if r.State() == raft.Follower {
		deliver(&raft.TimeoutNowRequest{RPCHeader: Header(self)})
	}
}

// Vote has Raft decide on a request for a vote or a pre-vote; ahead says that the candidate's log
// is more up to date than the voter's. The library refuses a candidate that it does not know as a
// voter, so a member that missed a change of members could leave a living majority leaderless.
// If such a candidate is ahead, its request goes in without the optional id, which skips that one
// check. A pre-vote must have an id, and so is answered here by the library's other rules.
//
// It is safe because Raft's proof needs no such check: a voter gives one vote a term, and only
// to a log as good as its own, and the library still sees to both. A pre-vote binds nobody. The
// check is there to keep removed members from disturbing the group, and they are not ahead.
func Vote(r *raft.Raft, deliver Deliver, req raft.RequestVoteRequest, preVote, ahead bool) (term uint64, granted bool) {
	candidate := raft.ServerID(req.ID)
	newcomer := ahead && !slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool {
		return s.ID == candidate && s.Suffrage == raft.Voter
	})
	var request any = &req
	switch {
	case newcomer && preVote:
		_, leader := r.LeaderWithID()
		term = r.CurrentTerm()
		return term, req.Term >= term && (leader == "" || leader == candidate)
	case newcomer:
		req.ID = nil
	case preVote:
		request = &raft.RequestPreVoteRequest{RPCHeader: req.RPCHeader, Term: req.Term, LastLogIndex: req.LastLogIndex, LastLogTerm: req.LastLogTerm}
	}
	switch response := deliver(request).(type) {
	case *raft.RequestVoteResponse:
		return response.Term, response.Granted
	case *raft.RequestPreVoteResponse:
		return response.Term, response.Granted
	}
	return r.CurrentTerm(), false
}

// LimitCommit keeps a follower from committing past the end of an append. The library commits up
// to the end of its own log, stale tail included.
//
// It is safe because it is the rule of the Raft paper, and a lower commit index only delays.
func LimitCommit(req *raft.AppendEntriesRequest) {
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
}

// SkipCompacted fits an append to a follower that has the entries up to compacted only in its
// snapshot. The library looks for the previous entry in its log alone, so it would refuse the
// append, and be sent snapshots for ever. Every other append gets the library's own check.
//
// It is safe because a snapshot holds only committed entries, and every leader of a current term
// has those. The library still refuses an older term, and compares each entry that is left.
func SkipCompacted(req *raft.AppendEntriesRequest, compacted uint64) {
	if req.PrevLogEntry <= compacted {
		req.Entries = req.Entries[min(compacted-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
}

// Acceptable reports whether an entry from a peer is one that Raft will not panic on. Refusing
// any other is safe, because no leader of ours writes one.
func Acceptable(entry *raft.Log) bool {
	if entry.Type == raft.LogConfiguration {
		_, ok := DecodeConfiguration(entry.Data)
		return ok
	}
	return entry.Type == raft.LogCommand || entry.Type == raft.LogNoop
}

// DecodeConfiguration is the library's, which has no way to fail but a panic.
func DecodeConfiguration(encoded []byte) (members raft.Configuration, ok bool) {
	defer func() { ok = recover() == nil }()
	return raft.DecodeConfiguration(encoded), true
}
