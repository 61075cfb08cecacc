package manage

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/queue"
)

// damageService implements admin.Damage.
type damageService struct {
	cluster *cluster.Cluster
	log     *slog.Logger

	report      peers.Question[struct{}, []replicaDamage]
	acknowledge peers.Question[struct{}, bool]
}

type replicaDamage struct {
	Shard   shard.ID
	Applied uint64
	Losses  []admin.Loss
	Replica admin.DamagedReplica
}

func newDamageService(c *cluster.Cluster, p *peers.Peers, log *slog.Logger) *damageService {
	svc := &damageService{cluster: c, log: log}
	svc.report = peers.NewQuestion(p, "damage", svc.localDamage)
	svc.acknowledge = peers.NewQuestion(p, "acknowledge-losses", func(ctx context.Context, _ struct{}) bool {
		done := true
		for _, r := range c.Replicas().All() {
			done = (!r.Leading() || r.AcknowledgeLosses(ctx) == nil) && done
		}
		return done
	})
	return svc
}

func (svc *damageService) localDamage(context.Context, struct{}) (all []replicaDamage) {
	for _, r := range svc.cluster.Replicas().All() {
		// The index comes first, so that the losses are at least as new as it says.
		applied, report := r.Applied(), r.Damage()
		waiting := admin.DamagedReplica{Node: svc.cluster.Name(), Shard: r.ID().String(), Blocks: report.Unrepaired, Stalled: report.Stalled}
		all = append(all, replicaDamage{r.ID(), applied, showLosses(report.Losses), waiting})
	}
	return all
}

func showLosses(losses []queue.Loss) (shown []admin.Loss) {
	for _, l := range losses {
		shown = append(shown, admin.Loss{Ref: admin.Ref{Name: l.Name, VHost: l.VHost}, Messages: l.Messages, Keys: l.Keys, At: l.At})
	}
	return shown
}

// sumLosses gives each name once. A queue may have been deleted, and declared again.
func sumLosses(losses []admin.Loss) []admin.Loss {
	byName := map[admin.Ref]admin.Loss{}
	for _, l := range losses {
		sum := byName[l.Ref]
		byName[l.Ref] = admin.Loss{Ref: l.Ref, Messages: sum.Messages + l.Messages, Keys: sum.Keys || l.Keys, At: max(sum.At, l.At)}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b admin.Loss) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
}

func (svc *damageService) DamageStatus(ctx context.Context) admin.DamageStatus {
	waiting, furthest := []admin.DamagedReplica{}, map[shard.ID]replicaDamage{}
	for _, r := range slices.Concat(svc.report.AskAll(ctx, struct{}{})...) {
		if r.Applied >= furthest[r.Shard].Applied {
			furthest[r.Shard] = r
		}
		if r.Replica.Blocks > 0 || r.Replica.Stalled != "" {
			waiting = append(waiting, r.Replica)
		}
	}
	slices.SortFunc(waiting, func(a, b admin.DamagedReplica) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Shard, b.Shard))
	})
	var losses []admin.Loss
	for _, r := range furthest {
		losses = append(losses, r.Losses...)
	}
	return admin.DamageStatus{Losses: orEmpty(sumLosses(losses)), Waiting: waiting}
}

func (svc *damageService) AcknowledgeLosses(ctx context.Context, by admin.Actor) error {
	before := svc.DamageStatus(ctx).Losses
	if len(before) == 0 {
		return nil
	}
	if slices.Contains(svc.acknowledge.AskAll(ctx, struct{}{}), false) || len(svc.DamageStatus(ctx).Losses) > 0 {
		return fmt.Errorf("%w: a shard with losses has no leader that answers", admin.ErrUnavailable)
	}
	svc.log.Warn("The losses to damage were acknowledged", "user", by.User, "queues", len(before))
	return nil
}

func damageMetrics(set *replica.Set) (m admin.DamageMetrics) {
	for _, r := range set.All() {
		report := r.Damage()
		m.Unrepaired, m.ScrubAge = m.Unrepaired+report.Unrepaired, max(m.ScrubAge, report.ScrubAge)
		if report.Stalled != "" {
			m.Stalled++
		}
		if r.Leading() {
			m.Losses = append(m.Losses, showLosses(report.Losses)...)
		}
	}
	m.Losses = sumLosses(m.Losses)
	return m
}
