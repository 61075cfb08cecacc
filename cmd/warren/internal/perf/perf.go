// Package perf measures any AMQP 0-9-1 broker, and checks what it delivers.
//
// A run uses only queues and exchanges of its own, and deletes them at its end.
// Each queue is a lane with one publisher and one consumer, so its messages must
// arrive in order and once. A lane's lock is taken once a batch, not once a message.
// The applications have workers in place of lanes, which share queues and wait for each step.
package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

const (
	maxQueues  = 10_000
	maxSize    = 512 << 20
	maxHeaders = 100
	maxRate    = 100_000_000
	maxWorkers = 10_000

	fanOutQueues = 100
)

type options struct {
	url                                 amqpurl.Flag
	client, queueType, exchangeType     string
	queues, size, headers, window, rate int
	workerCount                         int
	prefetch                            uint16
	count                               uint64
	duration, patience                  time.Duration
	transient, asJSON, quiet            bool
	pids                                []int
}

// mode is a kind of measurement.
type mode struct {
	name, summary string
	measure       func(*run, context.Context) error
	// refuses names the flags that would have no effect on it.
	refuses []string
}

// modes lists the default first.
func modes() []mode {
	ofLanes := []string{"workers"}
	ofSteps := func(more ...string) []string {
		return append(more, "confirm", "prefetch", "rate", "exchange", "headers", "client")
	}
	return []mode{
		{"flow", "publish and consume at once, for --time (the default)", (*run).flow, ofLanes},
		{"backlog", "publish --count messages, then consume them", (*run).backlog, ofLanes},
		{"declare", "declare --count queues, one after the other", (*run).declare, ofLanes},
		{"connect", "open --count connections with a channel each, one after the other", (*run).connect, ofLanes},
		{"web", "publish a message and wait for its confirm", stepping((*stepper).web), ofSteps("queues")},
		{"worker", "take a message at prefetch 1 and ack it", stepping((*stepper).work), ofSteps("queues")},
		{"get", "take a message with basic.get and ack it", stepping((*stepper).get), ofSteps("queues")},
		{"rpc", "send a request and wait for the answer by direct reply-to", stepping((*stepper).rpc), ofSteps("queues", "transient")},
		{"tx", "ack a message, publish a result and commit both", stepping((*stepper).tx), ofSteps("queues")},
		{"fanout", "publish a message to --queues queues and wait for its confirm", stepping((*stepper).fanOut), ofSteps()},
		{"churn", "get one message through a temporary queue", stepping((*stepper).churn), ofSteps("queues", "transient", "type")},
	}
}

// suit refuses the flags that a mode cannot follow, and gives it its own defaults.
func (o *options) suit(m mode, given func(flag string) bool) error {
	if i := slices.IndexFunc(m.refuses, given); i >= 0 {
		return fmt.Errorf("--%s does not apply to %s", m.refuses[i], m.name)
	}
	if isApplication := !slices.Contains(m.refuses, "workers"); isApplication && o.queueType == "stream" {
		return fmt.Errorf("--type is classic or quorum for %s", m.name)
	}
	if m.name == "fanout" && !given("queues") {
		o.queues = fanOutQueues
	}
	return nil
}

// Command returns `warren perf`.
func Command() *cobra.Command {
	o := new(options)
	help := "Measure an AMQP broker. It fails if a message is lost, repeated or out of order.\n" +
		"The modes from web on are applications, whose --workers wait for each step, through amqp091-go.\n"
	var names []string
	for _, m := range modes() {
		names, help = append(names, m.name), help+fmt.Sprintf("\n  %-9s %s", m.name, m.summary)
	}
	cmd := &cobra.Command{
		Use:       "perf [MODE]",
		Short:     "Measure an AMQP broker, and check for loss and disorder",
		Long:      help,
		ValidArgs: names,
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			m := modes()[max(0, slices.Index(names, append(args, "")[0]))]
			if err := o.suit(m, cmd.Flags().Changed); err != nil {
				return err
			}
			return o.measure(cmd.Context(), m, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	o.url.AddTo(cmd)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.queueType, "type", "quorum", "queue type: classic, quorum or stream")
	flags.IntVar(&o.queues, "queues", 1, "queues, each with a publisher and a consumer on connections of their own; for fanout, 100 unless given")
	flags.IntVar(&o.workerCount, "workers", 1, "connections of an application that take steps at once")
	flags.IntVar(&o.size, "size", 1024, "`bytes` in a body, at least 16")
	flags.IntVar(&o.window, "confirm", 1000, "unconfirmed messages that a publisher allows; 0 turns confirms off")
	flags.Uint16Var(&o.prefetch, "prefetch", 1000, "unacknowledged messages that a consumer allows; 0 turns acks off")
	flags.IntVar(&o.rate, "rate", 0, "messages a second from each publisher; 0 is as many as it can")
	flags.BoolVar(&o.transient, "transient", false, "publish with delivery mode 1, not 2")
	flags.StringVar(&o.exchangeType, "exchange", "", "route through an exchange of this `type`: direct, fanout, topic or headers")
	flags.IntVar(&o.headers, "headers", 0, "headers on each message")
	flags.DurationVar(&o.duration, "time", 10*time.Second, "how long flow publishes, or an application takes steps")
	flags.Uint64Var(&o.count, "count", 0, "messages for each queue, steps, queues or connections (default 1000000 for backlog, 1000 for declare and connect)")
	flags.StringVar(&o.client, "client", "lean", "lean, which works in batches, or amqp091-go")
	flags.IntSliceVar(&o.pids, "pids", nil, "the broker's process `ids`, to report its memory and CPU time (Linux)")
	flags.DurationVar(&o.patience, "patience", 30*time.Second, "give up when nothing has moved for this long")
	flags.BoolVar(&o.asJSON, "json", false, "print the result as JSON")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print no progress")
	return cmd
}

func (o *options) check() error {
	switch {
	case !slices.Contains([]string{"classic", "quorum", "stream"}, o.queueType):
		return errors.New("--type is classic, quorum or stream")
	case !slices.Contains([]string{"", "direct", "fanout", "topic", "headers"}, o.exchangeType):
		return errors.New("--exchange is direct, fanout, topic or headers")
	case o.client != "lean" && o.client != "amqp091-go":
		return errors.New("--client is lean or amqp091-go")
	case o.duration <= 0 || o.patience < 2*time.Second && o.rate > 0 || o.patience <= 0:
		return errors.New("--time and --patience must be above 0, and with --rate the patience at least 2s")
	}
	for _, r := range []struct {
		flag               string
		value, least, most int
	}{
		{"queues", o.queues, 1, maxQueues}, {"size", o.size, stampSize, maxSize}, {"headers", o.headers, 0, maxHeaders},
		{"confirm", o.window, 0, 1_000_000}, {"rate", o.rate, 0, maxRate}, {"workers", o.workerCount, 1, maxWorkers},
	} {
		if r.value < r.least || r.value > r.most {
			return fmt.Errorf("--%s is from %d to %d", r.flag, r.least, r.most)
		}
	}
	return nil
}

func (o *options) measure(ctx context.Context, m mode, out, progress io.Writer) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	r := &run{options: o, progress: progress, prefix: "perf-" + strings.ToLower(rand.Text()[:8]), epoch: time.Now(), latency: newHistogram()}
	if o.quiet {
		r.progress = io.Discard
	}
	if r.target, err = o.url.Parse(); err != nil {
		return err
	}
	if r.before, err = readUsage(o.pids); err != nil {
		return err
	}
	err = m.measure(r, ctx)
	return errors.Join(err, r.report.print(out, o.asJSON), r.cleanUp())
}
