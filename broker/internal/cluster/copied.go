package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/localapi"
)

// A data directory that is a copy may lack what its node has acknowledged, so its replicas are
// stale: see raftstore.Host.MarkStale. That goes for shards of which the copy has no files too,
// since the node may have run them later. So identity.Copied stays set until every shard of a
// current layout has been opened, and from then on each replica bears its own mark.

const (
	// staleStartWait bounds how long a start waits for stale shards to catch up.
	staleStartWait = 2 * time.Second
	// absenceInterval is how often a node with stale replicas looks at what they wait for.
	absenceInterval = 2 * clock.Beat
)

// noticeCopy runs before any replica opens. A node on its own has nobody to be behind.
func (c *Cluster) noticeCopy() error {
	if c.mesh == nil {
		return nil
	}
	foreign, err := c.hasForeignStamp()
	if err != nil {
		return err
	}
	if foreign {
		err = c.markCopied("This node's data directory is a copy")
	} else if c.settings.Cluster.Restored && c.identity.get().ClusterID != "" {
		err = c.markCopied("This node was started with --restored")
	}
	if err != nil {
		return err
	}
	if err := c.renewStamp(); !disk.IsFull(err) {
		return err
	}
	return nil
}

func (c *Cluster) markCopied(how string) error {
	if id := c.identity.get(); id.Recovery != nil {
		return nil // Whatever it holds is now all that there is.
	}
	c.log.Warn(how + ": until its replicas have caught up, they vote only in elections that all members attend")
	return c.updateIdentity(func(id *identity) { id.Copied = true })
}

// prepareGroup tells the Raft host what it cannot see in the files of a group that is about to open.
func (c *Cluster) prepareGroup(group string, lastEntryIfRecovered []byte) error {
	switch id := c.identity.get(); {
	case id.Recovery != nil:
		c.host.StandAlone(group, lastEntryIfRecovered)
	case id.Copied:
		return c.host.MarkStale(group)
	}
	return nil
}

// listenIfCopiedAlone gives a cluster that has grown since the copy was taken a moment to call,
// before the copy elects itself.
func (c *Cluster) listenIfCopiedAlone(ctx context.Context) {
	if id := c.identity.get(); c.mesh != nil && id.Copied && len(id.Peers) == 0 {
		for began := time.Now(); time.Since(began) < listeningGrace && clock.Sleep(ctx, retryDelay); {
			c.dialCallers()
		}
	}
}

// attendees names the nodes without which stale replicas of a group do not vote. Its voters
// will not do, since they come from a log that may be old.
func (c *Cluster) attendees(group string, voters []string) []string {
	layout := c.State().Layout
	if s, ok := lists.Find(layout.Shards(), func(s *topology.Shard) bool { return shard.ID(s.ID).String() == group }); ok {
		if c.Current() {
			// A node that has given up its replica will never answer for it.
			voters = lists.Filter(voters, func(name string) bool {
				return slices.ContainsFunc(s.Members, func(m topology.Member) bool { return m.Role != topology.Lost && nameOf(layout, m.Node) == name })
			})
		}
		for _, m := range s.Members {
			if m.Role == topology.Voter || m.Role == topology.Leaving {
				voters = append(voters, nameOf(layout, m.Node))
			}
		}
	} else if c.mesh != nil {
		for _, p := range c.mesh.Peers() {
			if p.Connected && p.Cluster != "" {
				voters = append(voters, p.Name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(voters)))
}

// awaitStaleShards holds back the end of a start for a moment, since whoever waits for it may
// stop another node next.
func (c *Cluster) awaitStaleShards(ctx context.Context) {
	stale := func(r *replica.Replica) bool { return r.Group() != nil && r.Group().Status().Stale }
	for began := time.Now(); slices.ContainsFunc(c.replicas.All(), stale) && time.Since(began) < staleStartWait; {
		if !clock.Sleep(ctx, retryDelay/10) {
			return
		}
	}
}

// explainAbsences says whom elections wait for, until the node serves and has no stale replica.
func (c *Cluster) explainAbsences(ctx context.Context) {
	var said string
	var saidAt time.Time
	say := func(text string) {
		if text != "" {
			c.log.Warn(text)
		}
		said, saidAt = text, time.Now()
		_ = localapi.NoteWaiting(c.settings.FS, c.settings.DataDir, text) // The log has it too.
	}
	for stale := true; stale && clock.Sleep(ctx, absenceInterval); {
		stale = !c.joined.Load()
		var absent []string
		for _, group := range c.groups() {
			status := group.Status()
			stale, absent = stale || status.Stale, append(absent, status.Absent...)
		}
		if text := describeAbsence(absent); text != said || text != "" && time.Since(saidAt) > waitLogInterval {
			say(text)
		}
	}
	if said != "" {
		say("")
	}
}

func describeAbsence(absent []string) string {
	if len(absent) == 0 {
		return ""
	}
	names := strings.Join(slices.Compact(slices.Sorted(slices.Values(absent))), ", ")
	return fmt.Sprintf("Waiting for %s: a member runs on a copy of its data directory, which may lack confirmed messages, so an election needs all members. "+
		"Start %[1]s. If that is impossible for good, stop the node with the newest data and run `warren cluster recover` on it.", names)
}
