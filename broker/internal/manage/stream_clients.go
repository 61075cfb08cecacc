package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

func askStreamClients() question[admin.ClientQuery, []admin.StreamClient] {
	return question[admin.ClientQuery, []admin.StreamClient]{"stream-clients", (*Manager).localStreamClients}
}

func (m *Manager) localStreamClients(ctx context.Context, query admin.ClientQuery) []admin.StreamClient {
	if m.streams == nil {
		return nil
	}
	clients := slices.DeleteFunc(m.streams.Clients(), func(c admin.StreamClient) bool {
		return !selects(query, c.Connection.Name, c.Connection.VHost, c.Connection.User)
	})
	// A shard without a leader costs the listing its lags, not its answer.
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	ends := map[admin.Ref]uint64{}
	for _, client := range clients {
		for i, consumer := range client.Consumers {
			end, known := ends[consumer.Queue]
			if !known {
				end = m.streamEnd(ctx, consumer.Queue)
				ends[consumer.Queue] = end
			}
			client.Consumers[i].Lag = max(end, consumer.Offset) - consumer.Offset
		}
	}
	return clients
}

// streamEnd returns a stream's next offset, or 0 if that cannot be learnt.
func (m *Manager) streamEnd(ctx context.Context, stream admin.Ref) uint64 {
	q, err := m.findQueue(stream)
	if err != nil || ctx.Err() != nil {
		return 0
	}
	reply, _ := m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { b.Seek(r, q.ID, queue.Start{From: queue.FromNext}) })
	return reply.Count
}

// StreamClients implements admin.Streams.
func (m *Manager) StreamClients(ctx context.Context, query admin.ClientQuery) (clients []admin.StreamClient) {
	for _, ofNode := range askStreamClients().askAll(ctx, m, m.survey(ctx), query) {
		clients = append(clients, ofNode...)
	}
	slices.SortFunc(clients, func(a, b admin.StreamClient) int { return cmp.Compare(a.Connection.Name, b.Connection.Name) })
	return clients
}

// DeclareSuperStream implements admin.Streams.
func (m *Manager) DeclareSuperStream(ctx context.Context, by admin.Actor, spec admin.SuperStreamSpec) error {
	session, err := m.session(by, spec.VHost)
	if err != nil {
		return err
	}
	super := core.SuperStream{Name: spec.Name, Keys: spec.Keys, Arguments: spec.Arguments}
	for _, key := range spec.Keys {
		super.Partitions = append(super.Partitions, spec.Name+"-"+key)
	}
	if err = session.CreateSuperStream(ctx, super); !errors.Is(err, core.ErrSuperStreamExists) {
		return failure(err)
	}
	if existing, _ := session.Partitions(spec.Name); !slices.Equal(existing, super.Partitions) {
		return refusal.Errorf(refusal.Invalid, "%s, and is not what was asked for", err)
	}
	return nil
}

// DeleteSuperStream implements admin.Streams.
func (m *Manager) DeleteSuperStream(ctx context.Context, by admin.Actor, ref admin.Ref) error {
	session, err := m.session(by, ref.VHost)
	if err != nil {
		return err
	}
	return failure(session.DeleteSuperStream(ctx, ref.Name))
}
