package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// ImportOptions say how a definitions file is imported.
type ImportOptions struct {
	VHost  string // Empty for a file of the whole cluster.
	DryRun bool
	// Adjust, unless nil, may change or refuse the plan before it is committed.
	Adjust func(*definitions.Plan, *topology.State) error
}

// Import merges a definitions file into the topology, all or nothing, and returns what it
// did or would do. It checks no permission. A refusal names the entries at fault.
func (c *Core) Import(ctx context.Context, file []byte, o ImportOptions) (*definitions.Plan, error) {
	if err := c.cluster.AwaitCurrent(ctx); err != nil {
		return nil, err
	}
	state := c.State()
	if o.VHost != "" && state.VHost(o.VHost) == nil {
		return nil, topology.NoVHost(o.VHost)
	}
	plan, err := c.prepare(file, state, o.VHost)
	if err != nil {
		return nil, err
	}
	var result topology.Result
	if o.Adjust != nil {
		if err := o.Adjust(plan, state); err != nil {
			return nil, err
		}
		_, result = state.Check(plan.Commands...)
	}
	if result.Err == nil && !o.DryRun && len(plan.Commands) > 0 {
		result, err = c.propose(ctx, plan.Commands...)
	}
	if result.Err != nil {
		return nil, refusal.Errorf(refusal.Invalid, "%s", plan.Blame(result))
	} else if err != nil {
		return nil, err
	}
	if !o.DryRun {
		c.logImport(plan)
	}
	return plan, nil
}

func (c *Core) prepare(file []byte, state *topology.State, vhost string) (*definitions.Plan, error) {
	plan, err := definitions.Prepare(file, state, definitions.Options{
		VHost: vhost, Origin: c.cluster.Self(), DefaultQueueType: c.settings.Protocol.DefaultQueueType,
	})
	if err != nil {
		return nil, refusal.Errorf(refusal.Invalid, "%s", err)
	}
	return plan, nil
}

func (c *Core) logImport(plan *definitions.Plan) {
	for _, warning := range plan.Warnings {
		c.log.Warn("Definitions: an entry was not imported as written", "detail", warning)
	}
	c.log.Info("Definitions imported", "entries", plan.Counts, "warnings", len(plan.Warnings))
}

// Export returns the definitions of one virtual host or, with "", of everything.
func (c *Core) Export(vhost, clusterName string) ([]byte, error) {
	state := c.State()
	v := state.VHost(vhost)
	if v == nil && vhost != "" {
		return nil, topology.NoVHost(vhost)
	}
	return definitions.Export(state, v, clusterName)
}
