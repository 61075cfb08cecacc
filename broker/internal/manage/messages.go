package manage

import (
	"context"
	"log/slog"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// messageService implements admin.Messages.
type messageService struct {
	core    *core.Core
	cluster *cluster.Cluster
	alarms  *alarm.Monitor
	log     *slog.Logger
	pages   peers.ShardRead[browse.Query, browse.Page]
}

func (svc *messageService) Publish(ctx context.Context, by admin.Actor, exchange admin.Ref, key string, properties amqp.Properties, body []byte) (bool, error) {
	if _, err := findExchange(svc.core, exchange); err != nil {
		return false, err
	}
	if err := checkAlarms(svc.alarms); err != nil {
		return false, err
	}
	session, err := sessionOf(svc.core, by, exchange.VHost)
	if err != nil {
		return false, err
	}
	return session.Publish(ctx, exchange.Name, key, properties, body)
}

func (svc *messageService) Get(ctx context.Context, by admin.Actor, ref admin.Ref, count, maxBytes int, outcome wire.Outcome) (messages []admin.Message, err error) {
	session, err := queueSession(svc.core, by, ref)
	if err != nil {
		return nil, err
	}
	fetched, err := session.GetMessages(ctx, ref.Name, count, maxBytes, outcome)
	for _, f := range fetched {
		m := admin.Message{
			Exchange: string(f.Message.Exchange), RoutingKey: string(f.Message.RoutingKey),
			Redelivered: f.Redelivered, Remaining: int64(f.Remaining), Body: f.Message.Body,
		}
		_ = m.Properties.Index(core.DeliveredProperties(f.Event, false, new([]byte))) // They were checked when they were published.
		messages = append(messages, m)
	}
	return messages, err
}

func (svc *messageService) Browse(ctx context.Context, by admin.Actor, ref admin.Ref, query admin.BrowseQuery) (admin.BrowsePage, error) {
	q, err := readableQueue(svc.core, by, ref)
	if err != nil {
		return admin.BrowsePage{}, err
	}
	if query.Start != nil {
		reply, err := callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.Seek(r, q.ID, *query.Start) })
		if err != nil {
			return admin.BrowsePage{}, err
		}
		query.From = wire.MessageID(reply.Count)
	}
	found, err := svc.pages.Read(ctx, peers.Leaders{}, q, browse.Query{Queue: q.ID, Name: q.Name, Kind: q.Config().Kind, BrowseQuery: query})
	if err != nil {
		return admin.BrowsePage{}, err
	}
	page := admin.BrowsePage{Next: found.Next, More: found.More, Scanned: found.Scanned, Stream: q.Type == topology.Stream}
	for _, item := range found.Items {
		shown := admin.Browsed{ID: item.ID, State: item.State, Arrived: item.Arrived, Due: item.Due, Size: item.Size, Message: admin.Message{
			Exchange: string(item.Exchange), RoutingKey: string(item.RoutingKey), Redelivered: item.Redelivered, Remaining: found.Ready, Body: item.Body,
		}}
		if item.State == wire.Parked && !page.Stream {
			shown.ParkedFor = item.Reason.String()
		}
		if err := shown.Properties.Index(item.Properties); err != nil {
			return admin.BrowsePage{}, err
		}
		page.Items = append(page.Items, shown)
	}
	return page, nil
}

func (svc *messageService) RemoveMessage(ctx context.Context, by admin.Actor, ref admin.Ref, id wire.MessageID) error {
	q, err := readableQueue(svc.core, by, ref)
	if err != nil {
		return err
	}
	reply, err := callQueue(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.Remove(r, q.ID, id) })
	switch {
	case err != nil:
		return err
	case reply.Status == wire.InUse:
		return admin.ErrHeld
	case reply.Status == wire.Unsupported:
		return errStreamKeeps(q)
	case reply.Status != wire.OK:
		return admin.ErrNotFound
	}
	svc.log.Info("A message was deleted", "vhost", q.VHost, "queue", q.Name, "id", id, "user", by.User)
	return nil
}

func errStreamKeeps(q *topology.Queue) error {
	return refusal.Errorf(refusal.Invalid, "%s is a stream, from which only retention removes messages", q)
}
