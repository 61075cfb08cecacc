package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

const (
	maxBodyBytes   = 512 << 20
	maxUnconfirmed = 256
)

type publisher struct {
	url              amqpurl.Flag
	exchange, key    string
	message          amqp.Publishing
	headers          []string
	ttl              time.Duration
	lines, transient bool
}

// PublishCommand returns `warren publish`.
func PublishCommand() *cobra.Command {
	p := new(publisher)
	cmd := &cobra.Command{
		Use:   "publish QUEUE|KEY [BODY...]",
		Short: "Publish messages, and wait until they are confirmed",
		Long: "Publish each BODY, or else standard input, to a queue, or to --exchange with a routing key.\n\n" +
			"It fails unless every message reached a queue and was confirmed.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p.key = args[0]
			if err := p.prepare(cmd.Flags().Changed("ttl")); err != nil {
				return err
			}
			ch, err := open(p.url, "warren publish")
			if err != nil {
				return err
			}
			return ch.finish(cmd.Context(), p.run(cmd, ch, args[1:]))
		},
	}
	p.url.AddTo(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&p.exchange, "exchange", "e", "", "the `exchange`; without one, the key is a queue's name")
	flags.BoolVarP(&p.lines, "lines", "l", false, "make a message of each line of standard input")
	flags.StringArrayVarP(&p.headers, "header", "H", nil, "`NAME=TEXT`, or NAME:=INTEGER; may be repeated")
	flags.StringVar(&p.message.ContentType, "content-type", "", "such as `application/json`")
	flags.StringVar(&p.message.MessageId, "message-id", "", "the message's `id`")
	flags.StringVar(&p.message.CorrelationId, "correlation-id", "", "the correlation `id`")
	flags.StringVar(&p.message.ReplyTo, "reply-to", "", "the `queue` for replies")
	flags.Uint8Var(&p.message.Priority, "priority", 0, "from 0 to 255")
	flags.DurationVar(&p.ttl, "ttl", 0, "how long a message may wait, such as 30s")
	flags.BoolVar(&p.transient, "transient", false, "publish with delivery mode 1, not 2")
	return cmd
}

func (p *publisher) prepare(expires bool) error {
	if p.message.DeliveryMode = amqp.Persistent; p.transient {
		p.message.DeliveryMode = amqp.Transient
	}
	if expires {
		p.message.Expiration = strconv.FormatInt(p.ttl.Milliseconds(), 10)
	}
	p.message.Headers = amqp.Table{}
	short := []string{p.key, p.exchange, p.message.ContentType, p.message.MessageId, p.message.CorrelationId, p.message.ReplyTo}
	for _, header := range p.headers {
		name, text, found := strings.Cut(header, "=")
		name, numeric := strings.CutSuffix(name, ":")
		number, err := strconv.ParseInt(text, 10, 64)
		if !found || name == "" || numeric && err != nil {
			return fmt.Errorf("--header %q is not NAME=TEXT or NAME:=INTEGER", header)
		}
		if p.message.Headers[name] = text; numeric {
			p.message.Headers[name] = number
		}
		short = append(short, name)
	}
	for _, text := range short {
		if len(text) > 255 {
			return fmt.Errorf("%.20q... is longer than the 255 bytes that AMQP allows", text)
		}
	}
	return nil
}

func (p *publisher) run(cmd *cobra.Command, ch *channel, bodies []string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	// A return comes before its message's confirm, so the window bounds both.
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, maxUnconfirmed))
	returns := ch.NotifyReturn(make(chan amqp.Return, maxUnconfirmed))
	blocked := ch.conn.NotifyBlocked(make(chan amqp.Blocking))
	go func() {
		for b := range blocked {
			if b.Active {
				cmd.PrintErrln("waiting: the broker is blocking publishers:", b.Reason)
			}
		}
	}()

	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	window, sent := make(chan struct{}, maxUnconfirmed), make(chan error, 1)
	go func() {
		sent <- p.eachBody(cmd.InOrStdin(), bodies, func(body []byte) error {
			select {
			case window <- struct{}{}:
			case <-ctx.Done():
				return errInterrupted
			}
			message := p.message
			message.Body = body
			return ch.Publish(p.exchange, p.key, true, false, message)
		})
	}()
	for confirmed := 0; sent != nil || len(window) > 0; {
		select {
		case err := <-sent:
			if sent = nil; err != nil {
				return err
			}
		case confirm, open := <-confirms:
			switch {
			case !open:
				return amqp.ErrClosed
			case len(returns) > 0 && p.exchange == "":
				return fmt.Errorf("there is no queue named %q", p.key)
			case len(returns) > 0:
				return fmt.Errorf("exchange %q routes the key %q to no queue", p.exchange, p.key)
			case !confirm.Ack:
				return fmt.Errorf("the broker refused message %d; those before it are confirmed", confirm.DeliveryTag)
			}
			confirmed++
			<-window
		case <-ctx.Done():
			return fmt.Errorf("%w with %d messages confirmed", errInterrupted, confirmed)
		}
	}
	return nil
}

func (p *publisher) eachBody(in io.Reader, bodies []string, send func([]byte) error) error {
	tooLarge := fmt.Errorf("a message is larger than %d bytes", maxBodyBytes)
	switch {
	case len(bodies) > 0:
		for _, body := range bodies {
			if err := send([]byte(body)); err != nil {
				return err
			}
		}
		return nil
	case !p.lines:
		body, err := io.ReadAll(io.LimitReader(in, maxBodyBytes+1))
		if err != nil {
			return err
		} else if len(body) > maxBodyBytes {
			return tooLarge
		}
		return send(body)
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxBodyBytes)
	for lines.Scan() {
		if err := send(bytes.Clone(lines.Bytes())); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge
	}
	return lines.Err()
}
