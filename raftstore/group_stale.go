package raftstore

import (
	"context"
	"slices"
	"sync"

	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// A stale replica runs on files that may be an old copy, so it may have forgotten entries that
// it acknowledged. Its vote could then elect a leader that lacks them. It abstains like a blank
// one, but for a full election: one in which every member has shown its log, and the candidate's
// is the best. Whatever was committed and still exists anywhere is in that log. This is how a
// group starts again when all of its replicas have been moved or restored.

// MarkStale records that a group which is not open may be on an old copy of its files. The mark
// lasts until the replica has caught up.
func (h *Host) MarkStale(group string) error {
	return h.votes.Update(group, func(b *boltstore.Ballot) { b.Abstaining, b.Stale = true, true })
}

// MayHaveLostEntriesAfter reports whether this replica has been in a full election since it opened,
// in which the best log held the given entry. What once followed it may exist nowhere now. Voters
// know this too, since one of them leads if the winner fails at once.
func (g *Group) MayHaveLostEntriesAfter(index uint64) bool {
	return index < g.failover.fullElectionEnd.Load()
}

// fullElectionIsDue reports whether this replica should campaign with the votes of stale ones.
func (g *Group) fullElectionIsDue(in *instance, own transport.Opinion) bool {
	opinions, absent := g.pollEveryone(in)
	if g.failover.absent.Store(&absent); len(absent) > 0 {
		return false
	}
	voters, agreed := in.net.Voters(), 1
	for name, o := range opinions {
		switch {
		case g.yieldsTo(name, o, own):
			return false
		case o.Abstaining && !o.Stale: // It attends, and has no vote.
		case !o.Leaderless:
			return false
		case slices.Contains(voters, name):
			agreed++
		}
	}
	return agreed > len(voters)/2 && g.opinion().Willing
}

// pollEveryone asks all the other members that a full election needs. One that is up but does
// not run the group is absent, since it may be about to open the best log.
func (g *Group) pollEveryone(in *instance) (opinions map[string]transport.Opinion, absent []string) {
	names := in.net.Voters()
	if attendees := g.host.config.Attendees; attendees != nil {
		names = attendees(g.config.Name, names)
	}
	ctx, cancel := context.WithTimeout(in.ctx, fullPollTimeout)
	defer cancel()
	var (
		mu    sync.Mutex
		polls sync.WaitGroup
	)
	opinions = map[string]transport.Opinion{}
	for _, name := range names {
		if name == g.self {
			continue
		}
		polls.Go(func() {
			opinion, err := g.port.Poll(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				absent = append(absent, name)
			} else {
				opinions[name] = opinion
			}
		})
	}
	polls.Wait()
	slices.Sort(absent)
	return opinions, absent
}

// isFullElection reports whether a stale replica may vote for a candidate. One of the first
// release does not poll for this, so the voter does.
func (g *Group) isFullElection(c transport.Candidacy) bool {
	if c.Attendance != transport.AttendanceUnknown {
		return c.Attendance == transport.AttendanceFull
	}
	opinions, absent := g.pollEveryone(g.instance.Load())
	for _, o := range opinions {
		if o.Last.After(c.Last) {
			return false
		}
	}
	return len(absent) == 0
}
