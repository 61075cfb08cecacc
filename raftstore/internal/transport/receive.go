package transport

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
)

const (
	inboundQueue = 4 * windowFrames
	mergedBytes  = 4 << 20
	// remindAfter is how stale Raft's own record of the leader may get. Passing on
	// every heartbeat would cost an idle node a good part of its CPU time.
	remindAfter = 400 * time.Millisecond
)

var errBacklog = errors.New("too many appends wait for this replica")

// inbound is an append on its way to Raft.
type inbound struct {
	appendRequest
	from   string
	answer func([]byte, error)
}

func header(from string) raft.RPCHeader {
	name := []byte(from)
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: name, Addr: name}
}

// receive runs on the mesh's reader, so all that may block gets a goroutine.
// Unless it returns an error, the request is answered.
func (e *Endpoint) receive(from string, op operation, r *codec.Reader, answer func([]byte, error)) error {
	var work func() ([]byte, error)
	switch op {
	case opHeartbeat:
		beat := heartbeat{term: r.Uint(), floor: r.Uint()}
		if r.Err() == nil {
			answer(e.receiveHeartbeat(from, beat))
		}
		return r.Err()
	case opAppend:
		in := inbound{readAppend(r), from, answer}
		if r.Err() != nil {
			return r.Err()
		}
		return e.enqueue(in)
	case opPoll:
		answer(e.replica.Opinion().encode(), nil)
		return nil
	case opVote, opPreVote:
		vote := readVote(r)
		work = func() ([]byte, error) { return e.receiveVote(from, vote, op == opPreVote) }
	case opTimeoutNow:
		term := r.Uint()
		work = func() ([]byte, error) { return e.receiveTimeoutNow(term) }
	case opInstall, opInstallWhole:
		snapshot := readSnapshot(r, op == opInstallWhole)
		work = func() ([]byte, error) { return nil, e.replica.Install(from, snapshot) }
	case opAsk:
		request := r.Rest()
		work = func() ([]byte, error) { return e.offerTo(from).serve(request) }
	case opPiece:
		index, n := r.Uint(), int(r.Uint())
		work = func() ([]byte, error) { return e.offerTo(from).piece(index, n) }
	case opVerify:
		term := r.Uint()
		work = func() ([]byte, error) { return e.reply(term, e.Verify(e.ctx, term) == nil) }
	default:
		return fmt.Errorf("unknown Raft operation %d", op)
	}
	if r.Err() == nil {
		go func() { answer(work()) }()
	}
	return r.Err()
}

// reply describes the replica. A stopped one may hold state that is not durable,
// and so says nothing.
func (e *Endpoint) reply(term uint64, ok bool) ([]byte, error) {
	r := e.raft.Load()
	slow, _ := e.replica.Disk()
	a := reply{term: term, lastIndex: r.LastIndex(), commit: r.CommitIndex(), ok: ok, abstaining: e.replica.Abstaining(), slow: slow}
	if e.ctx.Err() != nil {
		return nil, ErrNoReplica
	}
	return a.encode(), nil
}

// deliver runs a request on Raft's loop. It returns nil if the instance has stopped.
func (e *Endpoint) deliver(command any) any {
	done := make(chan raft.RPCResponse, 1)
	select {
	case e.rpcs <- raft.RPC{Command: command, RespChan: done}:
	case <-e.ctx.Done():
		return nil
	}
	select {
	case response := <-done:
		return response.Response
	case <-e.ctx.Done():
		return nil
	}
}

func (e *Endpoint) receiveHeartbeat(from string, beat heartbeat) ([]byte, error) {
	r := e.raft.Load()
	term := r.CurrentTerm()
	if beat.term < term {
		return e.reply(term, false)
	}
	if e.doubts(from, beat.term) {
		return nil, errUnverified
	}
	e.floor.Store(beat.floor)
	e.replica.Heard(from, beat.term)
	_, leader := r.LeaderWithID()
	news := beat.term > term || string(leader) != from || time.Since(r.LastContact()) > remindAfter
	if news && e.reminding.CompareAndSwap(false, true) {
		go func() {
			defer e.reminding.Store(false)
			e.deliver(&raft.AppendEntriesRequest{RPCHeader: header(from), Term: beat.term})
		}()
	}
	return e.reply(beat.term, true)
}

func (e *Endpoint) receiveVote(from string, vote voteRequest, preVote bool) ([]byte, error) {
	term := e.raft.Load().CurrentTerm()
	granted := e.replica.Vote(vote.Candidacy, preVote, func() (granted bool) {
		candidate := e.candidateHeader(from, vote.Last)
		var command any = &raft.RequestVoteRequest{
			RPCHeader: candidate, Term: vote.term, LastLogIndex: vote.Last.Index, LastLogTerm: vote.Last.Term, LeadershipTransfer: vote.Forced,
		}
		if preVote {
			command = &raft.RequestPreVoteRequest{RPCHeader: candidate, Term: vote.term, LastLogIndex: vote.Last.Index, LastLogTerm: vote.Last.Term}
		}
		switch response := e.deliver(command).(type) {
		case *raft.RequestVoteResponse:
			term, granted = response.Term, response.Granted
		case *raft.RequestPreVoteResponse:
			term, granted = response.Term, response.Granted
		}
		return granted
	})
	if granted && !preVote && e.replica.Stale() {
		e.verifiedTerm.Store(vote.term)
	}
	return e.reply(term, granted)
}

// candidateHeader lets a voter that has missed a change of members vote for a
// newcomer, without which a living majority could stay leaderless. Raft refuses a
// candidate whose ID is not one of its voters, but gives the vote to the Addr. A
// member that was removed has no longer log to show, and is still refused.
func (e *Endpoint) candidateHeader(from string, last Position) raft.RPCHeader {
	h, voters := header(from), e.Voters()
	if len(voters) > 0 && !slices.Contains(voters, from) && last.After(e.replica.Opinion().Last) {
		h.ID = []byte(voters[0])
	}
	return h
}

func (e *Endpoint) receiveTimeoutNow(term uint64) ([]byte, error) {
	if e.replica.Abstaining() {
		return nil, errors.New("the replica has not caught up")
	}
	if term != e.raft.Load().CurrentTerm() {
		return nil, errors.New("the term has changed")
	}
	e.Campaign(false)
	return e.reply(term, true)
}

func (e *Endpoint) enqueue(in inbound) error {
	if in.term >= e.raft.Load().CurrentTerm() {
		e.replica.Heard(in.from, in.term)
	}
	e.mu.Lock() // So that nothing is queued after Run has drained the queue.
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return ErrNoReplica
	}
	select {
	case e.appends <- in:
		return nil
	default:
		return errBacklog
	}
}

// Run feeds appends to Raft until the endpoint's context ends. Those that have
// queued up behind one fsync are merged, and share the next.
func (e *Endpoint) Run() {
	var run []inbound
	for e.ctx.Err() == nil {
		if len(run) == 0 {
			select {
			case in := <-e.appends:
				run = append(run, in)
			case <-e.ctx.Done():
				continue
			}
		}
		merged, count := run[0].appendRequest, 1
		for size := 0; size < mergedBytes && len(e.appends) > 0; count++ {
			next := <-e.appends
			run = append(run, next)
			if next.term != merged.term || next.previous != merged.last() {
				break
			}
			merged.commit = max(merged.commit, next.commit)
			merged.entries = append(merged.entries, next.entries...)
			for _, entry := range next.entries {
				size += len(entry.Data)
			}
		}
		answer, err := e.store(run[0].from, merged)
		for _, in := range run[:count] {
			in.answer(answer, err)
		}
		left := copy(run, run[count:])
		clear(run[left:])
		run = run[:left]
	}
	e.mu.Lock()
	for len(e.appends) > 0 {
		run = append(run, <-e.appends)
	}
	e.mu.Unlock()
	for _, in := range run {
		in.answer(nil, ErrNoReplica)
	}
}

func (e *Endpoint) store(from string, a appendRequest) ([]byte, error) {
	if err := e.checkLeader(from, a.term); err != nil {
		return nil, err
	}
	last := a.last().Index
	req := &raft.AppendEntriesRequest{
		RPCHeader: header(from), Term: a.term, PrevLogEntry: a.previous.Index, PrevLogTerm: a.previous.Term, Entries: a.entries,
		// Raft would commit up to the end of its log, stale tail included.
		LeaderCommitIndex: min(a.commit, last),
	}
	// What a snapshot covers is committed, and so matches any current leader's log.
	// Raft would look for those entries, miss them, and be sent snapshots for ever.
	if covered := e.replica.SnapshotIndex(); a.previous.Index <= covered {
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
		req.Entries = a.entries[min(covered-a.previous.Index, uint64(len(a.entries))):]
	}
	e.replica.AwaitRoom(e.ctx)
	response, ok := e.deliver(req).(*raft.AppendEntriesResponse)
	if !ok {
		return nil, ErrNoReplica
	}
	if a.term > e.goal.Term {
		e.goal = Position{Index: a.leaderLast, Term: a.term}
	}
	if response.Success && last >= e.goal.Index {
		e.replica.CaughtUp()
	}
	return e.reply(response.Term, response.Success)
}
