package core

import (
	"strings"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
)

// Require refuses what, such as "redriving parked messages", until the cluster has reached
// a feature level. The refusal is a 406 that names the nodes that are behind. Once it has
// returned nil, a command of that level may be added to any link.
func (c *Core) Require(level feature.Level, what string) error {
	return c.refusal(c.State().Require(level, what))
}

// refusal turns the topology's refusal, which may be nil, into an error for the client.
func (c *Core) refusal(err *refusal.Error) error {
	if err == nil {
		return nil
	}
	if topology.AwaitsUpgrade(err) {
		if behind := c.cluster.Behind(); len(behind) > 0 {
			return refusal.Errorf(err.Kind, "%s; older or unreachable: %s", err.Text, strings.Join(behind, ", "))
		}
	}
	return err
}
