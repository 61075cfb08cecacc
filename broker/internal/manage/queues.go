package manage

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A long list is fetched in pieces of so many queues, or fewer if they come with samples.
	queuesAtOnce  = 2000
	samplesAtOnce = 50_000
)

// queueService implements admin.Queues.
type queueService struct {
	core     *core.Core
	peers    *peers.Peers
	order    *queueOrder
	counter  *queueCounter
	clients  *clientService
	settings *settings.Settings
}

func (svc *queueService) Queues(ctx context.Context, query admin.QueueQuery) (page admin.QueuePage, err error) {
	all := svc.order.of(svc.core.State)
	chosen := make([]*topology.Queue, 0, len(all))
	var vhost string
	var inScope bool
	for i, q := range all {
		if i == 0 || q.VHost != vhost {
			vhost, inScope = q.VHost, query.Scope.Has(q.VHost)
		}
		if !inScope {
			continue
		}
		page.Total++
		matched := true
		if query.Match != nil {
			if matched, err = query.Match(q.Name); err != nil {
				return page, err
			}
		}
		if matched {
			chosen = append(chosen, q)
		}
	}
	page.Filtered = len(chosen)

	s := svc.peers.Survey(ctx)
	sortQueues(ctx, svc.counter, s, chosen, query.Sort)
	if query.Reverse {
		slices.Reverse(chosen)
	}
	if chosen = chosen[min(query.Offset, len(chosen)):]; query.Limit > 0 {
		chosen = chosen[:min(query.Limit, len(chosen))]
	}
	times := sampleTimesAt(svc.settings.Clock.Now(), query.History)
	// A slow reader may take longer than ctx allows, and each piece has its own timeout.
	ctx = context.WithoutCancel(ctx)
	page.Items = func(yield func(admin.Queue) bool) {
		for some := range slices.Chunk(chosen, max(1, min(queuesAtOnce, samplesAtOnce/(times.count()+1)))) {
			var counts map[wire.ID]queueCounts
			if !query.NoStats {
				counts = svc.counter.count(ctx, s, some, times)
			}
			for _, q := range some {
				if !yield(showQueue(q, s, counts, times)) {
					return
				}
			}
		}
	}
	return page, nil
}

// showQueue takes nil for counts that were not asked for.
func showQueue(q *topology.Queue, s *peers.Survey, counts map[wire.ID]queueCounts, times sampleTimes) admin.Queue {
	p := s.Place(q.Shard)
	shown := admin.Queue{
		Ref: admin.Ref{Name: q.Name, VHost: q.VHost}, Type: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive(), Paused: q.Paused,
		Arguments: admin.ObjectOf(q.Arguments), Policy: q.Policy, OperatorPolicy: q.OperatorPolicy,
		EffectivePolicy: admin.ObjectOf(q.EffectivePolicy()),
		State:           p.State, Node: p.Node, Leader: p.Leader, Members: p.Members, Online: p.Online,
	}
	shown.Arguments["x-queue-type"] = q.Type
	if q.Type == topology.Quorum {
		shown.DeliveryLimit = "unlimited"
		if limit := q.Config().DeliveryLimit; limit.Set {
			shown.DeliveryLimit = limit.Value
		}
	}
	if c, answered := counts[q.ID]; answered {
		shown.QueueStats = times.queueStats(c)
	} else if counts != nil {
		shown.State = "down"
	}
	return shown
}

func (svc *queueService) Queue(ctx context.Context, ref admin.Ref, history admin.History) (admin.Queue, error) {
	q, err := findQueue(svc.core, ref)
	if err != nil {
		return admin.Queue{}, err
	}
	s, times := svc.peers.Survey(ctx), sampleTimesAt(svc.settings.Clock.Now(), history)
	shown := showQueue(q, s, svc.counter.count(ctx, s, []*topology.Queue{q}, times), times)
	shown.QueueDetail = &admin.QueueDetail{ConsumerDetails: []admin.Consumer{}, Settings: svc.settingsOf(q)}
	if shown.QueueStats == nil || shown.Consumers == 0 {
		return shown, nil
	}
	for _, conn := range svc.clients.connections(ctx, s, admin.ClientQuery{Scope: admin.Within(ref.VHost), Queue: ref.Name, Channels: true}) {
		for _, channel := range conn.Channels {
			for _, consumer := range channel.Consumers {
				if consumer.Queue != ref {
					continue
				}
				if shown.ConsumerDetails = append(shown.ConsumerDetails, consumer); consumer.Exclusive {
					shown.ExclusiveTag = &consumer.Tag
				}
				if consumer.Status == singleActive {
					shown.SingleActiveTag = &consumer.Tag
				}
			}
		}
	}
	return shown, nil
}

// settingsOf adds the defaults that act although nobody set them.
func (svc *queueService) settingsOf(q *topology.Queue) []admin.Setting {
	shown := []admin.Setting{}
	for _, s := range q.Settings() {
		shown = append(shown, admin.Setting(s))
	}
	byDefault := func(key string, value int64) {
		if !slices.ContainsFunc(shown, func(s admin.Setting) bool { return s.Key == key }) {
			shown = append(shown, admin.Setting{Key: key, Value: value, Source: "default"})
		}
	}
	if limit := q.Config().DeliveryLimit; limit.Set {
		byDefault("delivery-limit", limit.Value)
	}
	if timeout := svc.settings.Protocol.ConsumerTimeout; timeout > 0 && q.Type == topology.Quorum {
		byDefault("consumer-timeout", timeout.Milliseconds())
	}
	return shown
}

func (svc *queueService) DeclareQueue(ctx context.Context, by admin.Actor, spec admin.QueueSpec) (bool, error) {
	if spec.Name == "" || len(spec.Name) > amqp.MaxShortString {
		return false, refusal.Errorf(refusal.Invalid, "a queue's name has from 1 to %d bytes", amqp.MaxShortString)
	}
	session, err := sessionOf(svc.core, by, spec.VHost)
	if err != nil {
		return false, err
	}
	declared, err := session.DeclareQueue(ctx, core.QueueSpec{Name: spec.Name, Durable: spec.Durable, AutoDelete: spec.AutoDelete, Arguments: spec.Arguments})
	return declared.Created, failure(err)
}

func (svc *queueService) DeleteQueue(ctx context.Context, by admin.Actor, ref admin.Ref, ifUnused, ifEmpty bool) error {
	session, err := queueSession(svc.core, by, ref)
	if err == nil {
		_, err = session.DeleteQueue(ctx, ref.Name, ifUnused, ifEmpty)
	}
	return failure(err)
}

func (svc *queueService) Purge(ctx context.Context, by admin.Actor, ref admin.Ref) error {
	session, err := queueSession(svc.core, by, ref)
	if err == nil {
		_, err = session.PurgeQueue(ctx, ref.Name)
	}
	return failure(err)
}

func (svc *queueService) PauseQueue(ctx context.Context, by admin.Actor, ref admin.Ref, paused bool) error {
	session, err := queueSession(svc.core, by, ref)
	if err == nil {
		err = session.PauseQueue(ctx, ref.Name, paused)
	}
	if err == nil {
		svc.settings.Logger.Info("A queue was paused or resumed", "vhost", ref.VHost, "queue", ref.Name, "paused", paused, "user", by.User)
	}
	return failure(err)
}
