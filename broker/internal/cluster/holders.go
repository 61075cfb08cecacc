package cluster

import (
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// holders names the members of a Raft shard whose files have not been given up.
func (c *Cluster) holders(id shard.ID) (holders []string) {
	layout := c.State().Layout
	if s, ok := layout.Shard(topology.ShardID(id)); ok {
		for _, m := range s.Members {
			if m.Role != topology.Lost {
				holders = append(holders, names(layout, m.Node)...)
			}
		}
	}
	return holders
}
