// Package migrate copies a live RabbitMQ's definitions to Warren, moves the messages
// of its queues, and copies those of its streams.
//
// Invariant: wherever a run ends, each message is at the source or in Warren. A message is
// acked at the source only after Warren has stored it, Warren removes none to make room,
// and nothing that a run does makes the source drop one: see mover.go and guard.go.
//
// A run keeps no state, so it can be repeated: a queue's messages are where they are, and
// a stream in Warren knows which of the source's offsets it has.
package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/progress"
)

const (
	requestTimeout = 5 * time.Minute
	maxAnswerBytes = 256 << 20
)

// Options say what to migrate.
type Options struct {
	From, FromAMQP, FromStream  string
	Messages, DryRun, Unguarded bool
	To                          apiclient.Target
	Out, Progress               io.Writer
}

type migration struct {
	Options
	from, target *apiclient.Client
	amqp         *url.URL
	stream       *url.URL      // Nil if streams are read over AMQP.
	login        *url.Userinfo // At the source.
	overview     overview
	clusterID    string // Empty if the source has none.
	exchanges    []sourceExchange
	leftovers    []queueName // The rescue queues that earlier runs have left a policy for.
	saidRescue   bool
	// touched is when the run began, or last changed a quorum queue at the source.
	touched  time.Time
	renewing sync.WaitGroup

	bar            *progress.Bar
	carried, total int64
	outErr         error
}

// Run does one migration, and says what it does on Out.
func Run(ctx context.Context, o Options) (err error) {
	m := &migration{Options: o, bar: progress.New(o.Progress, "messages"), touched: time.Now()}
	defer m.bar.Clear()
	if err := m.connect(); err != nil {
		return err
	}
	if err = m.copyDefinitions(ctx); err == nil && o.Messages {
		err = m.carryMessages(ctx)
	}
	if err == nil && o.DryRun {
		m.say("This was a dry run: nothing was changed.")
	}
	return errors.Join(err, m.outErr)
}

func (m *migration) say(format string, args ...any) {
	m.bar.Clear()
	if _, err := fmt.Fprintf(m.Out, format+"\n", args...); err != nil {
		m.outErr = err
	}
}

func (m *migration) connect() (err error) {
	u, err := url.Parse(m.From)
	if err == nil && m.From != "" {
		m.login = u.User
		m.from, err = apiclient.Target{URL: m.From}.Connect()
	}
	if err != nil || m.login == nil {
		return errors.New("--from must look like http://USER:PASSWORD@HOST:15672")
	}
	if m.Messages {
		if m.amqp, err = parseAMQP(m.FromAMQP); err != nil {
			return err
		} else if m.amqp.User == nil {
			m.amqp.User = m.login
		}
		if m.stream, err = parseStream(m.FromStream, m.amqp.User); err != nil {
			return err
		}
	}
	m.target, err = m.To.Connect()
	return err
}

// fetch decodes one answer of the source's API.
func (m *migration) fetch(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := m.from.Download(ctx, path)
	if err == nil {
		err = errors.Join(json.NewDecoder(io.LimitReader(body, maxAnswerBytes)).Decode(into), body.Close())
	}
	if what, _, _ := strings.Cut(path, "?"); err != nil {
		return fmt.Errorf("reading the source's %s: %w", what, err)
	}
	return nil
}

// interrupted reports whether an error only says that the run was told to stop.
func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

func isNotFound(err error) bool {
	refused, ok := errors.AsType[*apiclient.Refusal](err)
	return ok && refused.Status == http.StatusNotFound
}

func (m *migration) tense(done, would string) string {
	if m.DryRun {
		return would
	}
	return done
}

// printable keeps the control characters of a name from the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
