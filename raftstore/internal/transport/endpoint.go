package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

const (
	callTimeout = time.Second
	retryDelay  = 25 * time.Millisecond
	// freshContact is how recently a follower must have answered to count as alive.
	freshContact = time.Second
)

// ErrDeposed means that the replica does not lead, or no longer in that term.
var ErrDeposed = errors.New("this replica is not the leader")

// Endpoint is the raft.Transport of one Raft instance.
type Endpoint struct {
	*Port
	ctx     context.Context
	rpcs    chan raft.RPC
	appends chan inbound
	raft    atomic.Pointer[raft.Raft]
	muted   atomic.Bool
	// reminding is set while a heartbeat is on its way to Raft's loop.
	reminding atomic.Bool
	// goal is where the current leader's log ended when it first reached us. Run owns it.
	goal Position
	// verifying is set while a heartbeat's sender is being checked.
	verifying atomic.Bool
	// fullElection is what the last Campaign was told.
	fullElection atomic.Bool
	// announced is when AnnounceCommit was last called.
	announced      atomic.Pointer[time.Time]
	majorityAnswer atomic.Int64
	standbys       []standby // Scratch space for Raft's loop.

	mu        sync.Mutex
	term      uint64
	followers []*follower // Of term. Only ever replaced or appended to.
}

var _ interface {
	raft.Transport
	raft.WithPreVote // Without it Raft silently holds no pre-votes.
} = (*Endpoint)(nil)

// NewEndpoint returns a transport that works until ctx ends.
func (p *Port) NewEndpoint(ctx context.Context) *Endpoint {
	return &Endpoint{Port: p, ctx: ctx, rpcs: make(chan raft.RPC), appends: make(chan inbound, inboundQueue)}
}

// Attach connects the endpoint to the instance that was made with it.
func (e *Endpoint) Attach(r *raft.Raft) { e.raft.Store(r) }

// Listen makes an attached endpoint the one that gets its port's requests.
func (e *Endpoint) Listen() { e.endpoint.Store(e) }

// Consumer implements raft.Transport.
func (e *Endpoint) Consumer() <-chan raft.RPC { return e.rpcs }

// LocalAddr implements raft.Transport. A member's address is its name.
func (e *Endpoint) LocalAddr() raft.ServerAddress { return raft.ServerAddress(e.name) }

// EncodePeer implements raft.Transport.
func (e *Endpoint) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

// DecodePeer implements raft.Transport.
func (e *Endpoint) DecodePeer(b []byte) raft.ServerAddress { return raft.ServerAddress(b) }

// SetHeartbeatHandler declines Raft's fast path, which races with its main loop
// and may write to disk. The endpoint answers heartbeats itself.
func (e *Endpoint) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines Raft's pipeline, which sends one batch per
// proposal however far behind the follower is. SendAhead pipelines instead.
func (e *Endpoint) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// RequestVote implements raft.Transport.
func (e *Endpoint) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	vote := voteRequest{req.Term, Candidacy{Position{req.LastLogIndex, req.LastLogTerm}, req.LeadershipTransfer, AttendancePartial}}
	if vote.Forced && e.fullElection.Load() { // Only Campaign leads to a forced request.
		vote.Attendance = AttendanceFull
	}
	a, err := e.request(e.ctx, string(id), vote.append(e.head(opVote)))
	resp.Term, resp.Granted = a.term, a.ok
	return err
}

// RequestPreVote implements raft.WithPreVote.
func (e *Endpoint) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	vote := voteRequest{req.Term, Candidacy{Last: Position{req.LastLogIndex, req.LastLogTerm}, Attendance: AttendancePartial}}
	a, err := e.request(e.ctx, string(id), vote.append(e.head(opPreVote)))
	resp.Term, resp.Granted = a.term, a.ok
	return err
}

// TimeoutNow implements raft.Transport.
func (e *Endpoint) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	_, err := e.request(e.ctx, string(id), codec.AppendUint(e.head(opTimeoutNow), e.raft.Load().CurrentTerm()))
	return err
}

// request makes a small call, waiting a while for the peer if it is not connected.
func (e *Endpoint) request(ctx context.Context, to string, request []byte) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		a, err := decodeReply(e.call(ctx, to, peer.Control, request))
		if !errors.Is(err, peer.ErrUnreachable) {
			return a, err
		}
		e.awaitPeer(ctx, to, err)
	}
}

// Campaign starts an election now, without a pre-vote. It is full if every member has been
// polled, and none has a better log.
func (e *Endpoint) Campaign(full bool) {
	e.fullElection.Store(full)
	workaround.Campaign(e.raft.Load(), e.name, e.deliver)
}

// leads reports whether the replica may act as the leader of term. Whatever was
// read from Raft before it returns true belongs to that term.
func (e *Endpoint) leads(term uint64) bool {
	r := e.raft.Load()
	return r != nil && e.ctx.Err() == nil && r.State() == raft.Leader && r.CurrentTerm() == term
}

// replicatesTo reports whether a request of term is still worth sending to name.
func (e *Endpoint) replicatesTo(name string, term uint64) bool {
	return e.leads(term) && e.HasMember(name)
}

// HasMember reports whether the latest configuration names a node.
func (e *Endpoint) HasMember(name string) bool {
	return slices.ContainsFunc(e.Members(), func(s raft.Server) bool { return string(s.ID) == name })
}

// Members returns the latest configuration, which must not be changed.
func (e *Endpoint) Members() []raft.Server {
	return e.raft.Load().GetConfiguration().Configuration().Servers
}

// Voters returns the names of the voters in the latest configuration.
func (e *Endpoint) Voters() []string {
	var names []string
	for _, member := range e.Members() {
		if member.Suffrage == raft.Voter {
			names = append(names, string(member.ID))
		}
	}
	return names
}

// Muted reports whether the replica has gone silent so that it will be replaced.
// A leader that waits for its disk cannot step down: Raft's loop is what waits.
func (e *Endpoint) Muted() bool {
	if !e.muted.Load() {
		return false
	}
	_, stalled := e.replica.Disk()
	return stalled
}

// reviewMute silences a stalled leader, but only if the others can do better.
func (e *Endpoint) reviewMute() {
	_, mute := e.replica.Disk()
	if mute && !e.muted.Load() {
		voters := e.Voters()
		healthy := lists.Count(voters, func(name string) bool {
			p := e.Progress(name)
			return p.Alive() && !p.Slow && !p.Abstaining
		})
		mute = healthy > len(voters)/2
	}
	if e.muted.Swap(mute) != mute {
		e.replica.Changed()
	}
}

// heartbeatOnBeat holds Raft's heartbeats, which it asks for every 100 to 200 ms at
// random, until the next beat, so that those of all groups share a wake-up and a write.
func (e *Endpoint) heartbeatOnBeat(to string, term uint64) (reply, error) {
	if f := e.follower(to, term); e.Progress(to).Alive() {
		clock.Sleep(e.ctx, f.holdHeartbeat(time.Now(), clock.UntilBeat(clock.Beat)))
	}
	return e.sendHeartbeat(e.ctx, to, term)
}

// holdHeartbeat returns how long a heartbeat may wait. After a slow reply Raft asks too late
// for the beat that was due, and by the next one the follower would take its leader for dead.
func (f *follower) holdHeartbeat(now time.Time, untilBeat time.Duration) time.Duration {
	const longestGap = clock.Beat + clock.Beat/5
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Add(untilBeat).Sub(f.heartbeat) > longestGap {
		untilBeat = 0
	}
	f.heartbeat = now.Add(untilBeat)
	return untilBeat
}

func (e *Endpoint) sendHeartbeat(ctx context.Context, to string, term uint64) (reply, error) {
	if !e.leads(term) {
		return reply{}, ErrDeposed
	}
	if e.reviewMute(); e.Muted() {
		return reply{}, ErrDeposed
	}
	a, err := e.request(ctx, to, codec.AppendUints(e.head(opHeartbeat), term, e.replica.Floor()))
	if err == nil && a.ok {
		f := e.follower(to, term)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.noteReply(a)
		if f.settled = 0; a.commit == a.lastIndex {
			f.settled = a.commit
		}
		if a.commit < e.raft.Load().CommitIndex() {
			e.announce(f)
		}
	}
	return a, err
}

// Verify returns nil once a majority of voters has confirmed that term is current.
// Raft's own check also counts non-voters, and answers that predate the question.
func (e *Endpoint) Verify(ctx context.Context, term uint64) error {
	voters := e.Voters()
	confirmed := make(chan bool, len(voters))
	for _, name := range voters {
		if name == e.name {
			confirmed <- e.leads(term)
			continue
		}
		go func() {
			a, err := e.sendHeartbeat(e.ctx, name, term)
			confirmed <- err == nil && a.ok && !a.abstaining // An abstainer may have forgotten a newer term.
		}()
	}
	missing := len(voters)/2 + 1
	for range voters {
		select {
		case ok := <-confirmed:
			if ok {
				if missing--; missing == 0 {
					return nil
				}
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ErrDeposed
}
