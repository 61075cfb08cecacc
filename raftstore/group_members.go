package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/lists"
)

const (
	progressInterval = 5 * time.Millisecond
	// A follower has caught up once it reaches the leader's end within this time.
	catchUpRound = 500 * time.Millisecond
	// handOverWait bounds each step of a transfer, during which nothing is proposed.
	handOverWait = time.Second
)

// AddVoter adds a node that has opened the group: as a non-voter at first, and as a
// voter once it has caught up, since an absent voter could stop the group. If ctx
// ends before that, the node stays a non-voter and a later call goes on.
func (g *Group) AddVoter(ctx context.Context, name string) error {
	if g.host.config.Mesh == nil {
		return errors.New("this node has no cluster listener, so its groups cannot grow")
	}
	in, term, err := g.ready()
	if err != nil || slices.Contains(in.net.Voters(), name) {
		return err
	}
	id, addr := raft.ServerID(name), raft.ServerAddress(name)
	if !in.net.HasMember(name) {
		if err := g.reconfigure(ctx, func(in *instance) (raft.Future, error) { return in.AddNonvoter(id, addr, 0, 0), nil }); err != nil {
			return err
		}
	}
	for caughtUp := false; !caughtUp; {
		began, target := time.Now(), in.LastIndex()
		err := g.awaitProgress(ctx, in, term, func() bool {
			p := in.net.Progress(name)
			return p.Match >= target && p.Alive() && !p.Abstaining
		})
		if err != nil {
			return fmt.Errorf("%s has not caught up with group %s: %w", name, g.config.Name, err)
		}
		caughtUp = time.Since(began) < catchUpRound
	}
	return g.reconfigure(ctx, func(in *instance) (raft.Future, error) { return in.AddVoter(id, addr, 0, 0), nil })
}

// RemoveMember takes a node out of the group, unless too few of the voters that
// would remain are up. A leader that removes itself steps down.
func (g *Group) RemoveMember(ctx context.Context, name string) error {
	return g.reconfigure(ctx, func(in *instance) (raft.Future, error) {
		if !in.net.HasMember(name) {
			return nil, nil
		}
		remaining := slices.DeleteFunc(in.net.Voters(), func(voter string) bool { return voter == name })
		up := lists.Count(remaining, func(voter string) bool { return voter == g.self || in.net.Progress(voter).Alive() })
		if up <= len(remaining)/2 {
			return nil, fmt.Errorf("without %s, only %d of the %d voters of group %s would be up", name, up, len(remaining), g.config.Name)
		}
		return in.RemoveServer(raft.ServerID(name), 0, 0), nil
	})
}

// reconfigure makes one change of membership at a time. No future means no change.
func (g *Group) reconfigure(ctx context.Context, change func(*instance) (raft.Future, error)) error {
	if err := g.takeTurn(ctx, g.reconfiguring); err != nil {
		return err
	}
	defer func() { <-g.reconfiguring }()
	in, _, err := g.ready()
	if err != nil {
		return err
	}
	defer g.AnnounceCommit()
	return in.wait(ctx, func() (raft.Future, error) { return change(in) })
}

// TransferLeadership hands over to the named voter, or to the most up to date if
// the name is empty. Pending proposals are committed first, and new ones refused.
// If ctx ends first, the transfer may still happen.
func (g *Group) TransferLeadership(ctx context.Context, to string) error {
	if err := g.takeTurn(ctx, g.handingOver); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		err := g.handOver(ctx, to)
		<-g.handingOver
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// handOver keeps proposals and Raft's transfer apart, even after ctx has ended. Raft
// drops those that it meets during one, and if the transfer then fails, no change of
// leader would ever answer them.
func (g *Group) handOver(ctx context.Context, to string) error {
	in, term, err := g.ready()
	if err != nil || to == g.self {
		return err
	}
	// The group goes on serving until a successor is known and close behind.
	var successor string
	commit := in.CommitIndex()
	if err := g.awaitStep(ctx, in, term, func() bool {
		successor = g.pickSuccessor(in, to, commit)
		return successor != "" || len(in.net.Voters()) == 1
	}); err != nil {
		return err
	}
	if successor == "" {
		return fmt.Errorf("group %s has no suitable voter that is up and has caught up", g.config.Name)
	}

	g.setTransferring(true)
	defer g.setTransferring(false)
	drained := false
	if err := g.awaitStep(ctx, in, term, func() bool {
		drained = len(g.leadership.slots) == 0
		return drained
	}); err != nil {
		return err
	}
	if !drained {
		return fmt.Errorf("group %s has not committed its pending proposals within %v", g.config.Name, handOverWait)
	}
	if err := in.wait(in.ctx, func() (raft.Future, error) {
		return in.LeadershipTransferToServer(raft.ServerID(successor), raft.ServerAddress(successor)), nil
	}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handOverWait)
	defer cancel()
	var state State
	if err := g.await(ctx, &g.leadership.changed, func() bool {
		state = g.State()
		return state.Term > term && state.Leader != ""
	}); err != nil {
		return fmt.Errorf("%s has not taken over group %s: %w", successor, g.config.Name, err)
	}
	if state.Leader == g.self || to != "" && state.Leader != to {
		return fmt.Errorf("group %s has elected %s and not %s", g.config.Name, state.Leader, successor)
	}
	return nil
}

func (g *Group) pickSuccessor(in *instance, wanted string, reached uint64) (best string) {
	for _, name := range in.net.Voters() {
		p := in.net.Progress(name)
		if (wanted == "" || wanted == name) && p.Alive() && !p.Abstaining && !p.Slow && p.Match >= reached {
			best, reached = name, p.Match
		}
	}
	return best
}

func (g *Group) setTransferring(on bool) {
	l := &g.leadership
	l.mu.Lock()
	l.transferring, l.barrierTerm = on, 0
	l.mu.Unlock()
	l.review.Raise()
}

func (g *Group) takeTurn(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-g.ctx.Done():
		return ErrClosed
	}
}

// awaitStep is awaitProgress for at most handOverWait, whose end is no error.
func (g *Group) awaitStep(ctx context.Context, in *instance, term uint64, reached func() bool) error {
	began := time.Now()
	return g.awaitProgress(ctx, in, term, func() bool { return reached() || time.Since(began) > handOverWait })
}

// awaitProgress polls, which keeps these rare operations off the path of each entry.
func (g *Group) awaitProgress(ctx context.Context, in *instance, term uint64, reached func() bool) error {
	for !reached() {
		switch {
		case !clock.Sleep(ctx, progressInterval):
			return ctx.Err()
		case g.ctx.Err() != nil:
			return ErrClosed
		case in.State() != raft.Leader || in.CurrentTerm() != term:
			return ErrNotLeader
		}
	}
	return nil
}

// wait runs a call of the Raft library, none of which can be cancelled.
func (in *instance) wait(ctx context.Context, call func() (raft.Future, error)) error {
	done := make(chan error, 1)
	go func() {
		future, err := call()
		if future != nil {
			err = future.Error()
		}
		done <- err
	}()
	select {
	case err := <-done:
		switch {
		case in.ctx.Err() != nil:
			return ErrClosed
		case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
			return ErrNotLeader
		case errors.Is(err, raft.ErrLeadershipLost):
			return ErrLeadershipLost
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-in.ctx.Done():
		return ErrClosed
	}
}
