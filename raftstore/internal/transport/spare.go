package transport

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A follower is spare while the others make a majority quickly. Small entries gather for it, and
// share a frame and an fsync. If one of the others fails to answer, they leave a moment later all
// the same, and then that one is the spare.
const (
	// spareInterval is the time from one small frame for a spare follower to the next.
	spareInterval = 5 * time.Millisecond
	// quickAnswer is what the others must be able to do. Where answers take longer, it is worth
	// having whichever comes first.
	quickAnswer       = 2 * time.Millisecond
	mostGatheredBytes = 64 << 10
	// watchedFor is how long after AnnounceCommit no follower is spare, since they have readers.
	watchedFor = time.Second
)

// gathered is the entries that follow what a stream has sent, and wait for more.
type gathered struct {
	entries []*raft.Log
	bytes   int
}

// continuesWith reports whether the follower lacks nothing before an entry. The caller holds f.mu.
func (f *follower) continuesWith(entry *raft.Log) bool {
	s := f.stream
	return s != nil && s.accepted && f.term == entry.Term && s.sent.Index+uint64(len(s.gathered.entries))+1 == entry.Index
}

// SendAhead sends entries that the leader is about to store to the followers that
// are up to date, so that they fsync at the same time. Only Raft's loop calls it.
func (e *Endpoint) SendAhead(entries []*raft.Log) {
	followers := e.currentFollowers()
	if len(followers) == 0 {
		e.majorityAnswer.Store(0)
		return
	}
	now := time.Now()
	needed := e.pickNeeded(followers, entries[0], now)
	for _, f := range followers {
		f.mu.Lock()
		if f.continuesWith(entries[0]) {
			f.spare = needed != nil && !slices.ContainsFunc(needed, func(n standby) bool { return n.follower == f })
			e.gather(f, entries, now)
		}
		f.mu.Unlock()
	}
}

// standby is a voter that is up to date, as pickNeeded finds it.
type standby struct {
	*follower
	acked    uint64
	answer   time.Duration
	wasSpare int
}

// pickNeeded returns the followers that make a quick majority with the leader, or nil if none do.
// Those that are furthest come first, and then those that were needed before.
func (e *Endpoint) pickNeeded(followers []*follower, next *raft.Log, now time.Time) []standby {
	list, voters := e.standbys[:0], 0
	for _, member := range e.Members() {
		if member.Suffrage != raft.Voter {
			continue
		}
		voters++
		if i := slices.IndexFunc(followers, func(f *follower) bool { return f.name == string(member.ID) }); i >= 0 {
			list = followers[i].appendIfUpToDate(list, next)
		}
	}
	count := voters / 2
	if e.standbys = list; count == 0 || len(list) < count {
		return nil
	}
	slices.SortFunc(list, func(a, b standby) int { return cmp.Compare(a.answer, b.answer) })
	e.majorityAnswer.Store(int64(list[count-1].answer))
	list = slices.DeleteFunc(list, func(s standby) bool { return s.answer > quickAnswer })
	if watched := e.announced.Load(); len(list) < count || watched != nil && now.Sub(*watched) < watchedFor {
		return nil
	}
	slices.SortFunc(list, func(a, b standby) int { return cmp.Or(cmp.Compare(b.acked, a.acked), a.wasSpare-b.wasSpare) })
	return list[:count]
}

func (f *follower) appendIfUpToDate(list []standby, next *raft.Log) []standby {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.continuesWith(next) {
		return list
	}
	s := standby{follower: f, acked: f.stream.acked, answer: f.answers.Value()}
	if f.spare {
		s.wasSpare = 1
	}
	return append(list, s)
}

// MajorityAnswer returns how quickly a majority has lately been able to store an entry and say so.
func (e *Endpoint) MajorityAnswer() time.Duration { return time.Duration(e.majorityAnswer.Load()) }

// gather sends entries now, or once the follower's interval has passed. The caller holds f.mu.
func (e *Endpoint) gather(f *follower, entries []*raft.Log, now time.Time) {
	g := &f.stream.gathered
	first := len(g.entries) == 0
	g.entries = append(g.entries, entries...)
	for _, entry := range entries {
		g.bytes += len(entry.Data)
	}
	switch wait := f.lastFrame.Add(spareInterval).Sub(now); {
	case !f.spare || wait <= 0 || g.bytes >= mostGatheredBytes || len(g.entries) >= MaxBatchEntries:
		e.sendGathered(f)
	case !first:
	case f.interval == nil:
		f.interval = time.AfterFunc(wait, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			e.sendGathered(f)
		})
	default:
		f.interval.Reset(wait)
	}
}

// sendGathered leaves what it cannot send to Raft's replication goroutine. The caller holds f.mu.
func (e *Endpoint) sendGathered(f *follower) {
	s := f.stream
	if s == nil || len(s.gathered.entries) == 0 {
		return
	}
	entries := s.gathered.entries
	if e.sendEntries(f, s, entries); s.sent.Index != entries[len(entries)-1].Index {
		f.wake.Raise()
	}
	clear(entries)
	s.gathered = gathered{entries: entries[:0]}
}
