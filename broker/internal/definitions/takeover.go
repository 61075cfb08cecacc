package definitions

import (
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
)

// This file adds to the plan of a migration or a restore, whose file describes a whole
// broker that this cluster takes the place of.

const (
	olderNackKey    = "nack-counts-as-failure"
	olderNackPolicy = "older-nack-rule"
)

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) extend(why string, c topology.Command) {
	p.Commands, p.sources = append(p.Commands, c), append(p.sources, source{section: why})
}

// DropDefaultUser deletes guest if the file has no such user and it still has its first
// password and tags. Whoever had removed it does not expect to find it again.
func (p *Plan) DropDefaultUser(state *topology.State) {
	stock := settings.Default().FirstBoot
	u := state.User(stock.User)
	inFile := slices.ContainsFunc(p.Commands, func(c topology.Command) bool {
		put, ok := c.(*topology.PutUser)
		return ok && put.Name == stock.User
	})
	if u != nil && !inFile && slices.Equal(u.Tags, stock.Tags) && auth.PasswordMatches(u, stock.Password) {
		p.extend("the default user", &topology.DeleteUser{Name: u.Name})
		p.note("the default user '%s' goes, because the source has no such user", u.Name)
	}
}

// KeepOlderNackRule has a nack with requeue count toward the delivery limit in each virtual
// host of the file. Only one policy and one operator policy apply to a queue, so the key goes
// into every operator policy that could, and into one of the lowest priority for the rest.
// A value that somebody has already given stays.
func (p *Plan) KeepOlderNackRule(state *topology.State) {
	after, _ := state.Apply(p.Commands...) // Prepare has checked them.
	for _, c := range p.Commands {
		put, ok := c.(*topology.PutVHost)
		if !ok {
			continue
		}
		v := after.VHost(put.Name)
		policies := slices.Clone(v.Policies(true))
		if v.Policy(olderNackPolicy, true) == nil {
			policies = append(policies, &topology.Policy{
				VHost: put.Name, Name: olderNackPolicy, Pattern: ".*", ApplyTo: "quorum_queues", Priority: math.MinInt32, Operator: true,
			})
		}
		for _, policy := range policies {
			if _, given := policy.Definition.Get(olderNackKey); !given && slices.Contains([]string{"all", "queues", "quorum_queues"}, policy.ApplyTo) {
				set := &topology.SetPolicy{Policy: *policy}
				set.Definition = policy.Definition.With(olderNackKey, amqp.Bool(true))
				p.extend("the older nack rule", set)
			}
		}
	}
	p.note("a nack with requeue counts toward the delivery limit, as at the source: the operator policy '%s' of each vhost sets %s, "+
		"and so do the other operator policies for quorum queues", olderNackPolicy, olderNackKey)
}
