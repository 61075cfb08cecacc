package manage

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

func askPage() shardRead[browse.Query, browse.Page] { return newShardRead("browse", browse.Read) }

// Browse implements admin.Operations.
func (m *Manager) Browse(ctx context.Context, by admin.Actor, ref admin.Ref, query admin.BrowseQuery) (admin.BrowsePage, error) {
	q, err := m.readableQueue(by, ref)
	if err != nil {
		return admin.BrowsePage{}, err
	}
	if query.Start != nil {
		reply, err := m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { b.Seek(r, q.ID, *query.Start) })
		if err != nil {
			return admin.BrowsePage{}, err
		}
		query.From = queue.MessageID(reply.Count)
	}
	found, err := askPage().read(ctx, m.newLeaders(), q, browse.Query{
		Queue: q.ID, Name: q.Name, Kind: q.Config().Kind, States: query.States, Group: query.Group, From: query.From,
		Limit: query.Limit, Contains: []byte(query.Contains), Truncate: query.Truncate,
	})
	if err != nil {
		return admin.BrowsePage{}, err
	}
	page := admin.BrowsePage{Next: found.Next, More: found.More, Scanned: found.Scanned, Stream: q.Type == topology.Stream}
	for _, item := range found.Items {
		shown := admin.Browsed{ID: item.ID, State: item.State, Arrived: item.Arrived, Due: item.Due, Size: item.Size, Message: admin.Message{
			Exchange: string(item.Exchange), RoutingKey: string(item.RoutingKey), Redelivered: item.Redelivered, Remaining: found.Ready, Body: item.Body,
		}}
		if item.State == queue.Parked && !page.Stream {
			shown.ParkedFor = item.Reason.String()
		}
		if err := shown.Properties.Index(item.Properties); err != nil {
			return admin.BrowsePage{}, err
		}
		page.Items = append(page.Items, shown)
	}
	return page, nil
}

// RemoveMessage implements admin.Operations.
func (m *Manager) RemoveMessage(ctx context.Context, by admin.Actor, ref admin.Ref, id queue.MessageID) error {
	q, err := m.readableQueue(by, ref)
	if err != nil {
		return err
	}
	reply, err := m.core.Link(q).Call(ctx, core.Ref(q), func(b *queue.Batch, r queue.RequestID) { b.Remove(r, q.ID, id) })
	switch {
	case err != nil:
		return fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
	case reply.Status == queue.InUse:
		return admin.ErrHeld
	case reply.Status == queue.Unsupported:
		return errStreamKeeps(q)
	case reply.Status != queue.OK:
		return admin.ErrNotFound
	}
	m.settings.Logger.Info("A message was deleted", "vhost", q.VHost, "queue", q.Name, "id", id, "user", by.User)
	return nil
}

func errStreamKeeps(q *topology.Queue) error {
	return refusal.Errorf(refusal.Invalid, "%s is a stream, from which only retention removes messages", q)
}

// PauseQueue implements admin.Operations.
func (m *Manager) PauseQueue(ctx context.Context, by admin.Actor, ref admin.Ref, paused bool) error {
	session, err := m.queueSession(by, ref)
	if err == nil {
		err = session.PauseQueue(ctx, ref.Name, paused)
	}
	if err == nil {
		m.settings.Logger.Info("A queue was paused or resumed", "vhost", ref.VHost, "queue", ref.Name, "paused", paused, "user", by.User)
	}
	return failure(err)
}

// TestRoute implements admin.Operations.
func (m *Manager) TestRoute(by admin.Actor, exchange admin.Ref, key string, headers amqp.Table) (admin.RouteTest, error) {
	session, err := m.session(by, exchange.VHost)
	if err != nil {
		return admin.RouteTest{}, err
	}
	e, err := session.Explain(exchange.Name, key, headers)
	test := admin.RouteTest{Routed: len(e.Queues) > 0, Queues: orEmpty(e.Queues), Bindings: []admin.Binding{}, Steps: []admin.RouteStep{}}
	for _, step := range e.Steps {
		shown := admin.RouteStep{Exchange: step.Exchange, Action: "alternate", Alternate: step.Alternate}
		if step.Binding != nil {
			shown.Action, shown.Binding = "binding", new(showBinding(exchange.VHost, step.Binding))
			test.Bindings = append(test.Bindings, *shown.Binding)
		} else if step.Delayed {
			shown.Action = "delay"
		}
		test.Steps = append(test.Steps, shown)
	}
	return test, err
}
