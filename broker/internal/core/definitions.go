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
}

// ImportReport says what an import did, or would do.
type ImportReport struct {
	Warnings []string
	Counts   map[string]int // Entries, by section.
}

// Import merges a definitions file into the topology, all or nothing. It checks no
// permission. A refusal is a 406 that names the entries at fault.
func (c *Core) Import(ctx context.Context, file []byte, o ImportOptions) (ImportReport, error) {
	if err := c.cluster.AwaitCurrent(ctx); err != nil {
		return ImportReport{}, err
	}
	state := c.State()
	if o.VHost != "" && state.VHost(o.VHost) == nil {
		return ImportReport{}, topology.NoVHost(o.VHost)
	}
	plan, err := c.prepare(file, state, o.VHost)
	if err != nil {
		return ImportReport{}, err
	}
	report := ImportReport{Warnings: plan.Warnings, Counts: plan.Counts}
	if o.DryRun {
		return report, nil
	}
	if len(plan.Commands) > 0 {
		if result, err := c.propose(ctx, plan.Commands...); result.Err != nil {
			return ImportReport{}, refusal.Errorf(refusal.Invalid, "%s", plan.Blame(result))
		} else if err != nil {
			return ImportReport{}, err
		}
	}
	c.logImport(plan)
	return report, nil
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
