package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// The feature level rises in three steps.
//
//  1. Each node announces the newest level that it supports whenever it connects. That
//     binds it to nothing, and it may still go back to an earlier release.
//  2. Once all members announce a level at the same time, each is asked to mark its data
//     directory with it. No earlier release opens the directory from then on.
//  3. Once all have done so, the topology commits the level. From then on the mesh refuses
//     a node that does not support it.

func (c *Cluster) newestLevel() feature.Level {
	return cmp.Or(c.settings.Cluster.NewestLevel, feature.Newest)
}

// Supported returns the level that a node announces, or 0 if it is not connected.
func (c *Cluster) Supported(name string) feature.Level {
	if name == c.name {
		return c.newestLevel()
	} else if !c.connected(name) {
		return 0
	}
	return c.mesh.Peer(name).Level
}

// allows returns the highest level that a member lets the cluster rise to. One that is away
// may come back as any release. One that has never started has no data, and so is not
// waited for: it is refused when it comes, if it is too old.
func (c *Cluster) allows(n *topology.Node) feature.Level {
	level := c.Supported(n.Name)
	if level == 0 && n.Incarnation == 0 {
		return feature.Newest
	}
	return max(level, c.State().FeatureLevel())
}

// Behind names the members that keep the cluster below this node's newest level.
func (c *Cluster) Behind() []string {
	behind := []string{}
	for _, n := range c.State().Layout.Nodes() {
		if c.allows(n) < feature.Newest {
			behind = append(behind, n.Name)
		}
	}
	return behind
}

// FeatureStatus says how far an upgrade is, without asking any other node.
func (c *Cluster) FeatureStatus() admin.FeatureStatus {
	return admin.FeatureStatus{FeatureLevel: c.State().FeatureLevel(), NewestFeatureLevel: feature.Newest, NodesBehind: c.Behind()}
}

// raiseLevel moves the cluster to the highest level that every member supports.
func (c *Cluster) raiseLevel(ctx context.Context) error {
	state, level := c.State(), feature.Newest
	for _, n := range state.Layout.Nodes() {
		level = min(level, c.allows(n))
	}
	if level <= state.FeatureLevel() {
		return nil
	}
	starts := state.Layout.Starts()
	for _, start := range starts {
		name := nameOf(state.Layout, start.Node)
		if _, err := c.call(ctx, name, callMarkDirectory, codec.AppendUint(nil, uint64(level))); err != nil {
			return fmt.Errorf("node %s has not marked its data directory with feature level %d: %w", name, level, err)
		}
	}
	result, err := c.propose(ctx, &topology.RaiseLevel{Level: level, Starts: starts})
	if err != nil {
		return err
	} else if result.Err != nil {
		return result.Err
	}
	c.log.Info("Every node supports a new feature level, and the cluster has risen to it", "feature_level", level)
	return nil
}

// foundingLevel returns the level that a new cluster begins at. A founder that has not been
// heard from is not waited for.
func (c *Cluster) foundingLevel(founders []topology.Node) feature.Level {
	level := c.newestLevel()
	for _, n := range founders {
		if n.Name == c.name {
			continue
		}
		if announced := c.mesh.Peer(n.Name).Level; announced != 0 {
			level = min(level, announced)
		}
	}
	return level
}

func (c *Cluster) markDirectory(body []byte) error {
	r := codec.NewReader(body)
	level := feature.Level(r.Version("the feature level", uint64(feature.Newest)))
	if r.Err() != nil {
		return r.Err()
	}
	return c.updateIdentity(func(id *identity) { id.FormatVersion = max(id.FormatVersion, level) })
}

// followLevel keeps earlier releases away from this node and its files, once the cluster
// has left them behind.
func (c *Cluster) followLevel() error {
	level := c.State().FeatureLevel()
	if level == feature.First {
		return nil
	}
	if c.mesh != nil {
		c.mesh.RequireLevel(level)
	}
	return c.updateIdentity(func(id *identity) { id.Level, id.FormatVersion = level, max(id.FormatVersion, level) })
}
