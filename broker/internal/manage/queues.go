package manage

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

const (
	// A long list is fetched in pieces of so many queues, or fewer if they come with samples.
	queuesAtOnce  = 2000
	samplesAtOnce = 50_000
)

// Queues implements admin.Queues.
func (m *Manager) Queues(ctx context.Context, query admin.QueueQuery) (page admin.QueuePage, err error) {
	all := m.order.of(m.core.State)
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

	s := m.survey(ctx)
	m.sortQueues(ctx, s, chosen, query.Sort)
	if query.Reverse {
		slices.Reverse(chosen)
	}
	if chosen = chosen[min(query.Offset, len(chosen)):]; query.Limit > 0 {
		chosen = chosen[:min(query.Limit, len(chosen))]
	}
	times := m.sampleTimes(query.History)
	// A slow reader may take longer than ctx allows, and each piece has its own timeout.
	ctx = context.WithoutCancel(ctx)
	page.Items = func(yield func(admin.Queue) bool) {
		for some := range slices.Chunk(chosen, max(1, min(queuesAtOnce, samplesAtOnce/(times.count()+1)))) {
			var counts map[queue.ID]queueCounts
			if !query.NoStats {
				counts = m.countsOf(ctx, s, some, times)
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
func showQueue(q *topology.Queue, s *survey, counts map[queue.ID]queueCounts, times sampleTimes) admin.Queue {
	p := s.place(q.Shard)
	shown := admin.Queue{
		Ref: admin.Ref{Name: q.Name, VHost: q.VHost}, Type: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive(), Paused: q.Paused,
		Arguments: admin.ObjectOf(q.Arguments), Policy: q.Policy, OperatorPolicy: q.OperatorPolicy,
		EffectivePolicy: admin.ObjectOf(q.EffectivePolicy()),
		State:           p.state, Node: p.node, Leader: p.leader, Members: p.members, Online: p.online,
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

func (m *Manager) findQueue(ref admin.Ref) (*topology.Queue, error) {
	if v := m.core.State().VHost(ref.VHost); v != nil && v.Queue(ref.Name) != nil {
		return v.Queue(ref.Name), nil
	}
	return nil, admin.ErrNotFound
}

// Queue implements admin.Queues.
func (m *Manager) Queue(ctx context.Context, ref admin.Ref, history admin.History) (admin.Queue, error) {
	q, err := m.findQueue(ref)
	if err != nil {
		return admin.Queue{}, err
	}
	s, times := m.survey(ctx), m.sampleTimes(history)
	shown := showQueue(q, s, m.countsOf(ctx, s, []*topology.Queue{q}, times), times)
	shown.QueueDetail = &admin.QueueDetail{ConsumerDetails: []admin.Consumer{}, Settings: m.settingsOf(q)}
	if shown.QueueStats == nil || shown.Consumers == 0 {
		return shown, nil
	}
	for _, conn := range m.connections(ctx, s, admin.ClientQuery{Scope: admin.Within(ref.VHost), Queue: ref.Name, Channels: true}) {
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
func (m *Manager) settingsOf(q *topology.Queue) []admin.Setting {
	settings := []admin.Setting{}
	for _, s := range q.Settings() {
		settings = append(settings, admin.Setting{Key: s.Key, Value: s.Value, Source: s.Source})
	}
	byDefault := func(key string, value int64) {
		if !slices.ContainsFunc(settings, func(s admin.Setting) bool { return s.Key == key }) {
			settings = append(settings, admin.Setting{Key: key, Value: value, Source: "default"})
		}
	}
	if limit := q.Config().DeliveryLimit; limit.Set {
		byDefault("delivery-limit", limit.Value)
	}
	if timeout := m.settings.Protocol.ConsumerTimeout; timeout > 0 && q.Type == topology.Quorum {
		byDefault("consumer-timeout", timeout.Milliseconds())
	}
	return settings
}

// DeclareQueue implements admin.Queues.
func (m *Manager) DeclareQueue(ctx context.Context, by admin.Actor, spec admin.QueueSpec) (bool, error) {
	if spec.Name == "" || len(spec.Name) > amqp.MaxShortString {
		return false, refusal.Errorf(refusal.Invalid, "a queue's name has from 1 to %d bytes", amqp.MaxShortString)
	}
	session, err := m.session(by, spec.VHost)
	if err != nil {
		return false, err
	}
	declared, err := session.DeclareQueue(ctx, core.QueueSpec{Name: spec.Name, Durable: spec.Durable, AutoDelete: spec.AutoDelete, Arguments: spec.Arguments})
	return declared.Created, failure(err)
}

// queueSession returns the actor's session for a queue that exists.
func (m *Manager) queueSession(by admin.Actor, ref admin.Ref) (*core.Session, error) {
	if _, err := m.findQueue(ref); err != nil {
		return nil, err
	}
	return m.session(by, ref.VHost)
}

// DeleteQueue implements admin.Queues.
func (m *Manager) DeleteQueue(ctx context.Context, by admin.Actor, ref admin.Ref, ifUnused, ifEmpty bool) error {
	session, err := m.queueSession(by, ref)
	if err == nil {
		_, err = session.DeleteQueue(ctx, ref.Name, ifUnused, ifEmpty)
	}
	return failure(err)
}
