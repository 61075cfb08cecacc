package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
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
			e.deliver(workaround.Heartbeat(from, beat.term))
		}()
	}
	return e.reply(beat.term, true)
}

func (e *Endpoint) receiveVote(from string, vote voteRequest, preVote bool) ([]byte, error) {
	term := e.raft.Load().CurrentTerm()
	granted := e.replica.Vote(vote.Candidacy, preVote, func() (granted bool) {
		req := raft.RequestVoteRequest{
			RPCHeader: workaround.Header(from), Term: vote.term, LastLogIndex: vote.Last.Index, LastLogTerm: vote.Last.Term, LeadershipTransfer: vote.Forced,
		}
		term, granted = workaround.Vote(e.raft.Load(), e.deliver, req, preVote, vote.Last.After(e.replica.Opinion().Last))
		return granted
	})
	if granted && !preVote && e.replica.Stale() {
		e.verifiedTerm.Store(vote.term)
	}
	return e.reply(term, granted)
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
		RPCHeader: workaround.Header(from), Term: a.term, PrevLogEntry: a.previous.Index, PrevLogTerm: a.previous.Term,
		Entries: a.entries, LeaderCommitIndex: a.commit,
	}
	workaround.LimitCommit(req)
	if a.previous.Index <= e.replica.SnapshotIndex() { // This spares most appends a look at the log.
		workaround.SkipCompacted(req, e.replica.Compacted())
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
