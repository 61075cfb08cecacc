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
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/progress"
)

const (
	requestTimeout = 5 * time.Minute
	maxAnswerBytes = 256 << 20
)

// options are the command's flags.
type options struct {
	fromAPI, fromAMQP, fromStream   string
	withMessages, dryRun, unguarded bool
	to                              apiclient.Target
}

type migration struct {
	options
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

	out            io.Writer
	bar            *progress.Bar
	carried, total int64
	outErr         error
}

// Command returns `warren migrate`.
func Command() *cobra.Command {
	m := new(migration)
	cmd := &cobra.Command{
		Use:   "migrate --from URL [--from-amqp URL --messages]",
		Short: "Copy a live RabbitMQ's definitions, and move its messages",
		Long: "Copy a live RabbitMQ's definitions, users included, to a running Warren. With --messages,\n" +
			"also move the messages of its queues, and copy those of its streams.\n\n" +
			"A message is acked at the source only once Warren has stored it, so a run can be\n" +
			"interrupted and repeated. It exits with 1 while the source still has messages.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m.fromAPI, m.fromAMQP = cmp.Or(m.fromAPI, os.Getenv("WARREN_MIGRATE_FROM")), cmp.Or(m.fromAMQP, os.Getenv("WARREN_MIGRATE_FROM_AMQP"))
			m.fromStream = cmp.Or(m.fromStream, os.Getenv("WARREN_MIGRATE_FROM_STREAM"))
			m.out, m.bar, m.touched = cmd.OutOrStdout(), progress.New(cmd.ErrOrStderr(), "messages"), time.Now()
			return m.run(cmd.Context())
		},
	}
	m.to.AddFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&m.fromAPI, "from", "", "the source's management address, as `http://USER:PASSWORD@HOST:15672` (default $WARREN_MIGRATE_FROM)")
	flags.StringVar(&m.fromAMQP, "from-amqp", "", "the source's AMQP address, as `amqp://[USER:PASSWORD@]HOST:5672` (default $WARREN_MIGRATE_FROM_AMQP)")
	flags.StringVar(&m.fromStream, "from-stream", "", "the source's stream address, as `rabbitmq-stream://[USER:PASSWORD@]HOST:5552`, or off (default $WARREN_MIGRATE_FROM_STREAM, or the port that the source names, on the host of --from-amqp)")
	flags.BoolVar(&m.withMessages, "messages", false, "move messages too, which takes them out of the source's queues")
	flags.BoolVar(&m.unguarded, "unguarded", false, "also move a quorum queue that could drop a message for its delivery limit if this run is cut off")
	flags.BoolVar(&m.dryRun, "dry-run", false, "change nothing, and list what Warren does not support")
	return cmd
}

func (m *migration) run(ctx context.Context) (err error) {
	defer m.bar.Clear()
	if err := m.connect(); err != nil {
		return err
	}
	if err = m.copyDefinitions(ctx); err == nil && m.withMessages {
		err = m.carryMessages(ctx)
	}
	if err == nil && m.dryRun {
		m.say("This was a dry run: nothing was changed.")
	}
	return errors.Join(err, m.outErr)
}

func (m *migration) say(format string, args ...any) {
	m.bar.Clear()
	if _, err := fmt.Fprintf(m.out, format+"\n", args...); err != nil {
		m.outErr = err
	}
}

func (m *migration) connect() (err error) {
	u, err := url.Parse(m.fromAPI)
	if err == nil && m.fromAPI != "" {
		m.login = u.User
		m.from, err = apiclient.Target{URL: m.fromAPI}.Connect()
	}
	if err != nil || m.login == nil {
		return errors.New("--from must look like http://USER:PASSWORD@HOST:15672")
	}
	if m.withMessages {
		if m.amqp = parseAddress(m.fromAMQP, m.login, "amqp", "amqps"); m.amqp == nil {
			return errors.New("--from-amqp must look like amqp://USER:PASSWORD@HOST:5672")
		}
		m.stream = parseAddress(m.fromStream, m.amqp.User, plainStreamScheme, secureStreamScheme)
		if m.stream == nil && m.fromStream != "" && m.fromStream != "off" {
			return errors.New("--from-stream must look like rabbitmq-stream://USER:PASSWORD@HOST:5552, or be off")
		}
	}
	m.target, err = m.to.Connect()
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

// printable keeps the control characters of a name from the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
