package core

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// checkQuotas refuses a batch that would create more than this node's settings allow.
// What exists already may be declared again or deleted, even past a quota. Settings
// differ between nodes, so this cannot be a rule of the replicated topology.
func (c *Core) checkQuotas(commands []topology.Command) (err error) {
	quotas := &c.settings.Quotas
	if quotas.VHosts == 0 && quotas.Queues == 0 && quotas.Exchanges == 0 && quotas.DisabledTypes == nil {
		return nil
	}
	before := c.State()
	after, result := before.Apply(commands...)
	if result.Err != nil {
		return nil // The proposal gives that refusal.
	}
	had, has := countObjects(before), countObjects(after)
	for _, q := range []struct {
		what            string
		limit, had, has int
	}{
		{"vhost", quotas.VHosts, had.vhosts, has.vhosts},
		{"queue", quotas.Queues, had.queues, has.queues},
		{"exchange", quotas.Exchanges, had.exchanges, has.exchanges},
	} {
		if q.limit > 0 && q.has > max(q.limit, q.had) {
			return refusal.Errorf(refusal.Invalid, "cannot create another %[1]s: %[1]s limit in cluster (%d) is reached", q.what, q.limit)
		}
	}
	checkType := func(name string) {
		if slices.Contains(quotas.DisabledTypes, name) {
			err = refusal.Errorf(refusal.Invalid, "the type '%s' is disabled on this node", name)
		}
	}
	after.QueueChanges(before, func(old, now *topology.Queue) {
		if old == nil && !now.DelayQueue {
			checkType(now.Type)
		}
	})
	for _, command := range commands {
		if d, declares := command.(*topology.DeclareExchange); declares && (before.VHost(d.VHost) == nil || before.VHost(d.VHost).Exchange(d.Name) == nil) {
			checkType(d.Type)
		}
	}
	return err
}

type objectCounts struct{ vhosts, queues, exchanges int }

func countObjects(state *topology.State) (n objectCounts) {
	for v := range state.VHosts() {
		n = objectCounts{n.vhosts + 1, n.queues + v.QueueCount(), n.exchanges + v.ExchangeCount()}
	}
	return n
}
