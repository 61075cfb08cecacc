package transport

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

// Raft counts entries, not bytes, so these bound what is on the way to a follower.
const (
	frameBytes   = 1 << 20 // Unless one entry is larger.
	windowBytes  = 8 << 20
	windowFrames = 128
)

// Loader is a Replica that gives Raft large entries without their data.
type Loader interface {
	// Load returns the first entries, at least one, with about limit bytes of data loaded.
	Load(entries []*raft.Log, limit int) ([]*raft.Log, error)
	// Pool returns the part of the node's budget that is for entries, or nil.
	Pool() *budget.Pool
}

// Progress is what the leader knows about a follower in the current term.
type Progress struct {
	// Match is the last entry known to be durable there.
	Match uint64
	// Installing is the index of the snapshot that it is being sent, or 0.
	Installing       uint64
	Contact          time.Time
	Abstaining, Slow bool
	// Refused means that it needs a snapshot which is too large for its release.
	Refused bool
}

// Alive reports whether the follower has answered lately.
func (p Progress) Alive() bool { return time.Since(p.Contact) < freshContact }

// follower is the leader's side of one follower for one term.
type follower struct {
	name string
	term uint64
	wake wake.Signal // For Raft's replication goroutine.

	mu sync.Mutex
	Progress
	stream *stream // Nil after any failure, until Raft says where to go on.
	offer  *openOffer
	// settled is its commit index as of the last heartbeat, if that was also its last index.
	settled   uint64
	heartbeat time.Time // When the last one was due to leave.

	answers   clock.Quickest // Of frames with entries.
	lastFrame time.Time
	spare     bool
	interval  *time.Timer // Sends what has gathered.
}

// stream is a run of frames, each of which follows the one before.
type stream struct {
	sent          Position
	acked         uint64
	accepted      bool // Its first frame was, so the logs match.
	frames, bytes int  // In flight.
	window        int
	gathered      gathered
	// A stream ends with one of these.
	rejection *reply
	err       error
}

// open reports whether another frame may leave. Until the logs are known to match, that is one.
func (s *stream) open() bool {
	return s.bytes < s.window && s.frames < windowFrames && (s.accepted || s.frames == 0)
}

func (e *Endpoint) window() int {
	if loader, ok := e.replica.(Loader); ok && loader.Pool() != nil {
		return int(min(max(loader.Pool().Limit()/4, frameBytes), windowBytes))
	}
	return windowBytes
}

// sendLoaded is sendEntries for entries that Raft has read. It lets go of f.mu while it loads them.
func (e *Endpoint) sendLoaded(f *follower, s *stream, entries []*raft.Log) (err error) {
	sent := s.sent
	if loader, ok := e.replica.(Loader); ok {
		f.mu.Unlock()
		entries, err = loader.Load(entries, frameBytes/2)
		f.mu.Lock()
	}
	if err == nil && s.sent == sent && len(s.gathered.entries) == 0 {
		e.sendEntries(f, s, entries)
	}
	return err
}

func (f *follower) noteReply(a reply) {
	f.Contact, f.Abstaining, f.Slow = time.Now(), a.abstaining, a.slow
}

func (e *Endpoint) follower(name string, term uint64) *follower {
	e.mu.Lock()
	defer e.mu.Unlock()
	if term > e.term {
		e.term, e.followers = term, nil
	}
	for _, f := range e.followers {
		if f.name == name && f.term == term {
			return f
		}
	}
	f := &follower{name: name, term: term, wake: wake.NewSignal()}
	if term == e.term {
		e.followers = append(e.followers, f)
	}
	return f
}

// currentFollowers returns the followers of the term that this replica leads, if any.
func (e *Endpoint) currentFollowers() []*follower {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.leads(e.term) {
		return nil
	}
	return e.followers
}

// Progress describes a follower. It is zero unless this replica leads.
func (e *Endpoint) Progress(name string) Progress {
	for _, f := range e.currentFollowers() {
		if f.name == name {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.Progress
		}
	}
	return Progress{}
}

// Forget stops sending to a follower that has left the group.
func (e *Endpoint) Forget(name string) {
	for _, f := range e.currentFollowers() {
		if f.name == name {
			f.mu.Lock()
			f.stream, f.Progress = nil, Progress{}
			f.mu.Unlock()
		}
	}
}

// AnnounceCommit tells the followers the commit index now, not with the next entry.
func (e *Endpoint) AnnounceCommit() {
	e.announced.Store(new(time.Now()))
	for _, f := range e.currentFollowers() {
		f.mu.Lock()
		e.sendGathered(f)
		e.announce(f)
		f.mu.Unlock()
	}
}

func (e *Endpoint) announce(f *follower) {
	if f.stream == nil {
		return
	}
	if request, ok := e.frame(f, f.stream, nil); ok {
		_ = e.mesh.Send(f.name, e.class, peer.ServiceRaft, request.parts(e.head(opAppend))...) // The next frame repeats it.
	}
}

// frame builds the next request of a stream, unless the replica must not send.
func (e *Endpoint) frame(f *follower, s *stream, entries []*raft.Log) (appendRequest, bool) {
	r := e.raft.Load()
	// A follower that was wiped must regain what it acknowledged ahead of our fsync too.
	leaderLast := max(r.LastIndex(), s.sent.Index)
	request := appendRequest{term: f.term, previous: s.sent, commit: r.CommitIndex(), leaderLast: leaderLast, entries: entries}
	return request, e.mesh != nil && e.leads(f.term) && !e.Muted()
}

// sendEntries sends as many entries as the window takes; they follow s.sent. The caller holds f.mu.
func (e *Endpoint) sendEntries(f *follower, s *stream, entries []*raft.Log) {
	for len(entries) > 0 && f.stream == s && s.open() {
		count, size := 1, len(entries[0].Data)
		for ; count < min(len(entries), MaxBatchEntries) && size+len(entries[count].Data) <= frameBytes; count++ {
			size += len(entries[count].Data)
		}
		e.sendFrame(f, s, entries[:count], size)
		entries = entries[count:]
	}
}

func (e *Endpoint) sendFrame(f *follower, s *stream, entries []*raft.Log, size int) {
	request, ok := e.frame(f, s, entries)
	last, began, err := request.last(), time.Now(), ErrDeposed
	if ok {
		err = e.mesh.Start(f.name, e.class, peer.ServiceRaft, func(answer []byte, err error) {
			a, err := decodeReply(answer, err)
			f.frameAnswered(s, sentFrame{last.Index, size, began}, a, err)
		}, request.parts(e.head(opAppend))...)
	}
	if err != nil {
		s.err, f.stream = err, nil
		return
	}
	s.sent, s.frames, s.bytes, f.lastFrame = last, s.frames+1, s.bytes+size, began
}

type sentFrame struct {
	last  uint64
	size  int
	began time.Time
}

func (f *follower) frameAnswered(s *stream, sent sentFrame, a reply, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stream != s {
		return
	}
	s.frames, s.bytes = s.frames-1, s.bytes-sent.size
	switch {
	case err != nil:
		s.err, f.stream = err, nil
	case a.ok:
		if f.noteReply(a); sent.size > 0 {
			f.answers.Observe(sent.began, f.Contact)
		}
		s.accepted, s.acked, f.Match = true, sent.last, max(f.Match, sent.last)
	default:
		s.rejection, f.stream, f.Match = &a, nil, min(f.Match, a.lastIndex)
	}
	f.wake.Raise()
}

// AppendEntries implements raft.Transport. It outlasts any outage of the
// follower, because each error would double Raft's delay, up to 10 s.
func (e *Endpoint) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	var a reply
	var err error
	if workaround.IsHeartbeat(req) {
		a, err = e.heartbeatOnBeat(string(id), req.Term)
	} else {
		a, err = e.replicate(e.follower(string(id), req.Term), req)
	}
	*resp = raft.AppendEntriesResponse{Term: a.term, LastLog: a.lastIndex, Success: a.ok, NoRetryBackoff: true}
	return err
}

func (e *Endpoint) replicate(f *follower, req *raft.AppendEntriesRequest) (reply, error) {
	for {
		s, own, err := e.follow(f, req)
		switch {
		case err != nil:
			return reply{}, err
		case s == nil:
			return reply{term: req.Term, ok: true}, nil
		case s.rejection != nil && own && !s.accepted:
			return *s.rejection, nil
		case s.err != nil:
			if !e.replicatesTo(f.name, f.term) {
				return reply{}, s.err
			}
			e.awaitPeer(e.ctx, f.name, s.err)
		}
	}
}

// follow sees req through the follower's stream, starting one of its own if need
// be. It returns no stream on success, and otherwise the one that has ended.
func (e *Endpoint) follow(f *follower, req *raft.AppendEntriesRequest) (ended *stream, own bool, err error) {
	previous := Position{req.PrevLogEntry, req.PrevLogTerm}
	last := previous.Index + uint64(len(req.Entries))
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.stream
	// An empty request is how an idle leader finds out that a follower has lost its log,
	// unless the last heartbeat has shown that it has not.
	if len(req.Entries) == 0 && s != nil && s.accepted && s.acked == last && f.settled == last &&
		!f.Abstaining && time.Since(f.Contact) < 2*clock.Beat {
		return nil, false, nil
	}
	if s == nil || s.sent.Index < previous.Index || len(req.Entries) == 0 && s.sent == previous {
		s, own = &stream{sent: previous, window: e.window()}, true
		if f.stream = s; len(req.Entries) == 0 {
			e.sendFrame(f, s, nil, 0)
		}
	}
	for {
		if s.accepted && s.acked >= last {
			return nil, own, nil
		}
		if s.sent.Index < last && f.stream == s && s.open() && len(s.gathered.entries) == 0 {
			if err := e.sendLoaded(f, s, req.Entries[s.sent.Index-previous.Index:]); err != nil {
				return nil, own, err
			}
			continue
		}
		if f.stream != s {
			return s, own, nil
		}
		f.mu.Unlock()
		wanted := true
		select {
		case <-f.wake:
		case <-time.After(callTimeout):
			wanted = e.replicatesTo(f.name, f.term)
		case <-e.ctx.Done():
			wanted = false
		}
		f.mu.Lock()
		if !wanted {
			return nil, own, ErrDeposed
		}
	}
}
