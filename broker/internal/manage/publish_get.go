package manage

import (
	"context"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/queue/wire"
)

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

func (svc *messageService) Get(ctx context.Context, by admin.Actor, ref admin.Ref, request admin.GetRequest) (messages []admin.Message, err error) {
	session, err := queueSession(svc.core, by, ref)
	if err != nil {
		return nil, err
	}
	fetched, err := session.GetMessages(ctx, ref.Name, request.Count, request.MaxBytes, outcomeOf(request))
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

func outcomeOf(request admin.GetRequest) wire.Outcome {
	switch {
	case request.Requeue && request.Reject:
		return wire.RequeueFailed
	case request.Requeue:
		return wire.Requeue
	case request.Reject:
		return wire.Discard
	}
	return wire.Ack
}
