package shell

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

const (
	consumerTag = "warren consume"
	prefetch    = 100
)

type consumer struct {
	url                     amqpurl.Flag
	queue, exchange, offset string
	count                   uint64
	idle                    time.Duration
	asJSON, raw             bool
}

// ConsumeCommand returns `warren consume`.
func ConsumeCommand() *cobra.Command {
	c := new(consumer)
	cmd := &cobra.Command{
		Use:   "consume QUEUE|KEY",
		Short: "Print a queue's messages, acknowledging each once it is written",
		Long: "Print a queue's messages, one a line, until Ctrl-C, --count or --idle.\n\n" +
			"With --exchange, print copies of what it routes by a binding key, and take nothing from any queue.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.queue = args[0]
			ch, err := open(c.url, consumerTag)
			if err != nil {
				return err
			}
			return ch.finish(cmd.Context(), c.run(cmd.Context(), ch, cmd.OutOrStdout()))
		},
	}
	c.url.AddTo(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&c.exchange, "exchange", "e", "", "listen to an `exchange` through a temporary queue")
	flags.Uint64VarP(&c.count, "count", "n", 0, "stop after so many messages, and fail if --idle comes first")
	flags.DurationVar(&c.idle, "idle", 0, "stop when nothing has come for this long, such as 1s")
	flags.StringVar(&c.offset, "offset", "", "where to start in a stream: first, last, next, a number, or an age such as 1h")
	flags.BoolVar(&c.asJSON, "json", false, "print each message with its properties, as a line of JSON")
	flags.BoolVar(&c.raw, "raw", false, "print the bodies with nothing between them")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	return cmd
}

func (c *consumer) subscribe(ch *channel, window int) (<-chan amqp.Delivery, error) {
	if c.exchange != "" {
		q, err := ch.QueueDeclare("", false, true, true, false, nil)
		if err == nil {
			err = ch.QueueBind(q.Name, c.queue, c.exchange, false, nil)
		}
		if c.queue = q.Name; err != nil {
			return nil, err
		}
	}
	arguments := amqp.Table{}
	if number, err := strconv.ParseInt(c.offset, 10, 64); err == nil {
		arguments["x-stream-offset"] = number
	} else if c.offset != "" {
		arguments["x-stream-offset"] = c.offset
	}
	if err := ch.Qos(window, 0, false); err != nil {
		return nil, err
	}
	return ch.Consume(c.queue, consumerTag, false, false, false, false, arguments)
}

func (c *consumer) run(ctx context.Context, ch *channel, out io.Writer) (err error) {
	limit := cmp.Or(c.count, math.MaxUint64)
	window := min(limit, prefetch)
	deliveries, err := c.subscribe(ch, int(window))
	if err != nil {
		return err
	}
	// Each ack lets one more message come. The last ones wait for the cancel, so
	// that no message past the count is taken and then marked as redelivered.
	var held uint64
	defer func() {
		if held > 0 {
			err = errors.Join(err, ch.Cancel(consumerTag, false), ch.Ack(held, true))
		}
	}()
	for written := uint64(0); written < limit; {
		var idle <-chan time.Time
		if c.idle > 0 {
			idle = time.After(c.idle)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-idle:
			if c.count > 0 {
				return fmt.Errorf("only %d of %d messages came", written, c.count)
			}
			return nil
		case d, open := <-deliveries:
			if !open {
				return errors.New("the broker cancelled the consumer: the queue may have been deleted")
			}
			if err := c.write(out, d); err != nil {
				return err
			}
			if written++; written > limit-window {
				held = d.DeliveryTag
			} else if err := d.Ack(false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *consumer) write(out io.Writer, d amqp.Delivery) (err error) {
	switch {
	case c.asJSON:
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(describe(d))
	case c.raw:
		_, err = out.Write(d.Body)
	default:
		_, err = out.Write(append(d.Body, '\n'))
	}
	return err
}

// describe has the shape of a message from the management API.
func describe(d amqp.Delivery) map[string]any {
	properties := map[string]any{
		"content_type": d.ContentType, "content_encoding": d.ContentEncoding, "delivery_mode": d.DeliveryMode, "priority": d.Priority,
		"correlation_id": d.CorrelationId, "reply_to": d.ReplyTo, "expiration": d.Expiration, "message_id": d.MessageId,
		"type": d.Type, "user_id": d.UserId, "app_id": d.AppId,
	}
	maps.DeleteFunc(properties, func(_ string, value any) bool { return value == "" || value == uint8(0) })
	if !d.Timestamp.IsZero() {
		properties["timestamp"] = d.Timestamp.Unix()
	}
	if len(d.Headers) > 0 {
		properties["headers"] = encodable(d.Headers)
	}
	payload, encoding := string(d.Body), "string"
	if !utf8.Valid(d.Body) {
		payload, encoding = base64.StdEncoding.EncodeToString(d.Body), "base64"
	}
	return map[string]any{
		"exchange": d.Exchange, "routing_key": d.RoutingKey, "redelivered": d.Redelivered,
		"properties": properties, "payload": payload, "payload_encoding": encoding,
	}
}

// encodable turns times into numbers. JSON refuses years past 9999, which is
// what a timestamp in milliseconds reads as.
func encodable(value any) any {
	switch v := value.(type) {
	case amqp.Table:
		for name := range v {
			v[name] = encodable(v[name])
		}
	case []any:
		for i := range v {
			v[i] = encodable(v[i])
		}
	case time.Time:
		return v.Unix()
	}
	return value
}
