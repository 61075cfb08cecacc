package mgmt

import (
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	maxGetCount = 10_000
	maxGetBytes = 64 << 20
)

func messageRoutes() []route {
	return []route{
		post("exchanges/{vhost}/{exchange}/publish", management, publish, "Publish a message and wait for its confirm").
			reads(publishBody{}).returns(published{}),
		postJSON("queues/{vhost}/{queue}/get", management, getMessages, "Take messages from a queue").
			returns([]message{}).asHeavy(),
		remove("queues/{vhost}/{queue}/contents", management, purge, "Delete a queue's ready messages"),
	}
}

// asChannelError makes the broker's refusals 400s, as RabbitMQ does for the
// routes that it serves through a channel.
func asChannelError(err error, whenMissing string) error {
	if errors.Is(err, admin.ErrNotFound) {
		return missing(whenMissing)
	}
	channelCodes := map[refusal.Kind]amqp.ReplyCode{
		refusal.Forbidden: amqp.AccessRefused, refusal.NotFound: amqp.NotFound,
		refusal.Locked: amqp.ResourceLocked, refusal.Invalid: amqp.PreconditionFailed, refusal.Unsupported: amqp.NotImplemented,
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok && channelCodes[refused.Kind] != 0 {
		return badRequest("%d %s", uint16(channelCodes[refused.Kind]), refused.Error())
	}
	return err
}

type publishBody struct {
	Properties table   `json:"properties"`
	RoutingKey *string `json:"routing_key"`
	Payload    *string `json:"payload"`
	Encoding   *string `json:"payload_encoding"`
}

type published struct {
	Routed bool `json:"routed"`
}

func publish(c *call) (any, error) {
	// Twice the size leaves room for base64, and for ordinary escaping of text.
	largest := c.settings.Protocol.MaxMessageSize
	request, err := decodeUpTo[publishBody](c, 2*largest+defaultBodyLimit)
	if err != nil {
		return nil, err
	}
	var body []byte
	switch *request.Encoding {
	case "base64":
		if body, err = base64.StdEncoding.DecodeString(*request.Payload); err != nil {
			return nil, badRequest("payload is not base64")
		}
	case "string":
		body = []byte(*request.Payload)
	default:
		return nil, badRequest("payload_encoding must be string or base64")
	}
	if int64(len(body)) > largest {
		return nil, badRequest("message size %d is larger than configured max size %d", len(body), largest)
	}
	if len(*request.RoutingKey) > amqp.MaxShortString {
		return nil, badRequest("routing_key is longer than %d bytes", amqp.MaxShortString)
	}
	properties, err := encodeProperties(amqp.Table(request.Properties), int(c.settings.Protocol.FrameMax))
	if err != nil {
		return nil, err
	}
	routed, err := c.service.Publish(c.ctx, c.actor(), c.exchange("exchange"), *request.RoutingKey, properties, body)
	return published{routed}, asChannelError(err, "exchange_not_found")
}

type getBody struct {
	Count    *integer `json:"count"`
	AckMode  *string  `json:"ackmode"`
	Encoding *string  `json:"encoding"`
	Truncate *integer `json:"truncate,omitempty"`
}

type message struct {
	Exchange    string       `json:"exchange"`
	RoutingKey  string       `json:"routing_key"`
	Redelivered bool         `json:"redelivered"`
	Remaining   int64        `json:"message_count"`
	Properties  admin.Object `json:"properties"`
	Size        int          `json:"payload_bytes"`
	Payload     string       `json:"payload"`
	Encoding    string       `json:"payload_encoding"`
}

// showMessage shows at most truncate bytes of the body, as text if it can be.
func showMessage(m admin.Message, truncate int, forceBase64 bool) message {
	shown := message{
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, Redelivered: m.Redelivered, Remaining: m.Remaining,
		Properties: showProperties(&m.Properties), Size: len(m.Body),
	}
	if body := m.Body[:min(truncate, len(m.Body))]; forceBase64 || !utf8.Valid(body) {
		shown.Payload, shown.Encoding = base64.StdEncoding.EncodeToString(body), "base64"
	} else {
		shown.Payload, shown.Encoding = string(body), "string"
	}
	return shown
}

func getMessages(c *call, body getBody) (any, error) {
	outcome, known := map[string]wire.Outcome{
		"ack_requeue_true":     wire.Requeue,
		"ack_requeue_false":    wire.Ack,
		"reject_requeue_true":  wire.RequeueFailed,
		"reject_requeue_false": wire.Discard,
	}[*body.AckMode]
	truncate := math.MaxInt32
	if body.Truncate != nil {
		truncate = int(min(*body.Truncate, math.MaxInt32))
	}
	switch {
	case !known:
		return nil, badRequest("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case *body.Encoding != "auto" && *body.Encoding != "base64":
		return nil, badRequest("encoding must be auto or base64")
	case *body.Count < 0 || truncate < 0:
		return nil, badRequest("count and truncate cannot be negative")
	}
	most := min(maxGetBytes, c.settings.Budget.Pool(budget.Requests).Limit())
	if err := c.takeMemory(most); err != nil {
		return nil, err
	}
	taken, err := c.service.Get(c.ctx, c.actor(), c.queue(), int(min(*body.Count, maxGetCount)), int(most), outcome)
	if err != nil {
		return nil, asChannelError(err, "queue_not_found")
	}
	shown := make([]message, len(taken))
	for i, m := range taken {
		shown[i] = showMessage(m, truncate, *body.Encoding == "base64")
	}
	return stream(listing{columns: c.columns()}, slices.Values(shown), len(shown), len(shown))
}

func purge(c *call) (any, error) { return done(c.service.Purge(c.ctx, c.actor(), c.queue())) }
