package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/founding"
)

// listeningGrace is how long an empty node waits to be called before it founds a cluster.
// The members of one dial a missing node twice a second, whether or not it lists them.
const listeningGrace = time.Second

// chooseFounders returns the first voters of a new cluster, or nil if this node belongs to
// one that exists.
//
// An empty node may be new or wiped, and silence does not say which: its cluster may be down,
// or be calling an old address. So it founds one only if it lists other nodes and all of them
// say that they are empty too, or if an operator has permitted it.
func (c *Cluster) chooseFounders(ctx context.Context) (founders []string, err error) {
	if c.identity.get().ClusterID != "" {
		return nil, nil
	}
	founders = slices.Sorted(maps.Keys(c.listed))
	if len(founders) == 0 {
		founders = []string{c.name}
	}
	if !slices.Contains(founders, c.name) {
		return nil, nil
	} else if c.mesh == nil {
		return founders, nil
	}
	began, logWait := time.Now(), c.waitLogger(listeningGrace)
	err = c.greetUntil(ctx, retryDelay, func(s survey) bool {
		empty := s.empty + 1
		allEmpty, permitted := empty == len(founders) && empty > 1, s.permitted || c.mayFound()
		switch {
		case s.formed:
			founders = nil
			return true
		case allEmpty || empty > len(founders)/2 && permitted:
			return time.Since(began) > listeningGrace
		}
		logWait(c.foundingAdvice(len(founders), permitted), s)
		return false
	})
	return founders, err
}

func (c *Cluster) foundingAdvice(founders int, permitted bool) string {
	if permitted {
		return "Waiting for a majority of the listed nodes, to found a cluster with them"
	}
	// The operator's shell may be in another directory than the node.
	dir, _ := filepath.Abs(c.settings.DataDir)
	found := "`warren cluster found --data " + cmp.Or(dir, c.settings.DataDir) + "`"
	if founders > 1 {
		return "Waiting for every listed node, since one that is missing may belong to a cluster already. " +
			"To found a new cluster with a majority of them, run " + found
	}
	return "Waiting to be called, since this node is empty and lists no other. " +
		"To rejoin a cluster, restart it with a member in --peers. To found a new one, run " + found
}

func (c *Cluster) mayFound() bool {
	permitted, err := founding.Permitted(c.settings.FS, c.settings.DataDir)
	if err != nil {
		c.Fail(err)
	}
	return permitted
}

// found commits a new cluster's id, first nodes and feature level.
// If it fails, this leader or the next tries again.
func (c *Cluster) found(ctx context.Context) {
	group := c.group.Load()
	change := topology.LayoutChange{Event: topology.ClusterFounded, ClusterID: rand.Text()}
	for i, m := range group.Status().Members {
		change.Founders = append(change.Founders, topology.Node{ID: topology.NodeID(i + 1), Name: m.Name, Address: c.listed[m.Name]})
	}
	commands := []topology.Command{&topology.ChangeLayout{Change: change}}
	if level := c.foundingLevel(change.Founders); level > feature.First {
		commands = append(commands, &topology.RaiseLevel{Level: level})
	}
	entry := proposal{commands: topology.Encode(commands...)}.encode()
	if _, err := group.Commit(ctx, entry); err == nil {
		group.AnnounceCommit()
	}
}
