package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
)

// A data directory that is a copy may lack what its node has acknowledged, so its replicas are
// stale: see raftstore.Host.MarkStale. That goes for shards of which the copy has no files too,
// since the node may have run them later. So identity.Copied stays set until every shard of a
// current layout has been opened, and from then on each replica bears its own mark.

// staleStartWait bounds how long a start waits for stale shards to catch up.
const staleStartWait = 2 * time.Second

// noticeCopy runs before any replica opens. A node on its own has a stamp too: its copy repeats
// deliveries, and may be put back when the node has become a member of a larger cluster.
func (c *Cluster) noticeCopy() error {
	foreign, err := c.hasForeignStamp()
	if err != nil {
		return err
	}
	if foreign {
		err = c.markCopied("This node's data directory is a copy")
	} else if c.settings.Cluster.Restored && c.identity.get().ClusterID != "" {
		err = c.markCopied("This node was started with --restored")
	}
	if err != nil || c.mesh == nil {
		return err // A node on its own may yet refuse its files, and then changes none.
	}
	return c.renewStampIfRoom()
}

func (c *Cluster) markCopied(how string) error {
	if c.mesh != nil && c.identity.get().Recovery == nil {
		c.log.Warn(how + ": until its replicas have caught up, they vote only in elections that all members attend")
	} else {
		c.log.Warn(how + ": its messages may have been delivered since, and are flagged as redelivered")
	}
	return c.updateIdentity(func(id *identity) { id.Copied = true })
}

// flagCopiedClassic keeps the promise of the redelivered flag for queues that have no other replica.
func (c *Cluster) flagCopiedClassic(o replica.Options) error {
	if id := c.identity.get(); !id.Copied || !id.Classic || c.State().FeatureLevel() < feature.Safekeeping {
		return nil
	}
	return replica.FlagClassicAsDelivered(replica.Options{Links: o.Links, FS: o.FS, Dir: o.Dir, Life: o.Life, Log: o.Log})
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
	if id := c.identity.get(); c.mesh != nil && id.Copied && id.Recovery == nil && len(id.Peers) == 0 {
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
		// Any other old log names a member that knows of later ones. That of a node alone does not.
		alone := len(voters) == 1
		for _, p := range c.mesh.Peers() {
			if _, listed := c.listed[p.Name]; p.Connected && p.Cluster != "" || alone && listed {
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
