// Package migrate copies a live RabbitMQ's definitions to Warren, moves the messages
// of its queues, and copies those of its streams.
//
// Invariant: a message is acked at the source only after Warren has stored it. A run
// keeps no state, so it can end anywhere and be repeated: a queue's messages are where
// they are, and a stream in Warren knows which of the source's offsets it has.
package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/progress"
	"github.com/warrenmq/warren/internal/admin"
)

const (
	requestTimeout = 5 * time.Minute
	maxAnswerBytes = 256 << 20
)

// Options say what to migrate.
type Options struct {
	From, FromAMQP   string
	Messages, DryRun bool
	To               apiclient.Target
	Out, Progress    io.Writer
}

type migration struct {
	Options
	from, target *apiclient.Client
	amqp         *url.URL
	login        *url.Userinfo // At the source.
	sourceName   string

	bar            *progress.Bar
	carried, total int64
	outErr         error
}

// Run does one migration, and says what it does on Out.
func Run(ctx context.Context, o Options) (err error) {
	m := &migration{Options: o, bar: progress.New(o.Progress, "messages")}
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
	}
	m.target, err = m.To.Connect()
	return err
}

// fetch decodes one answer of the source's API.
func (m *migration) fetch(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := m.from.Open(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = errors.Join(json.NewDecoder(io.LimitReader(body, maxAnswerBytes)).Decode(into), body.Close())
	}
	if what, _, _ := strings.Cut(path, "?"); err != nil {
		return fmt.Errorf("reading the source's %s: %w", what, err)
	}
	return nil
}

// checkLogin falls back on the source's administrator. The definitions replace the
// password of any user of Warren's who has a namesake there, such as guest.
func (m *migration) checkLogin(ctx context.Context) error {
	err := m.target.Do(ctx, http.MethodGet, "whoami", nil, nil)
	if refused, ok := errors.AsType[*apiclient.Refusal](err); ok && refused.Status == http.StatusUnauthorized {
		if other := m.target.As(m.login); other.Do(ctx, http.MethodGet, "whoami", nil, nil) == nil {
			m.say("Warren refuses the login that it was given, and takes the source's: going on as %q.", m.login.Username())
			m.target, err = other, nil
		}
	}
	if err != nil {
		return fmt.Errorf("reaching Warren: %w", err)
	}
	return nil
}

func (m *migration) copyDefinitions(ctx context.Context) error {
	var overview struct {
		Cluster   string `json:"cluster_name"`
		Product   string `json:"product_name"`
		Version   string `json:"product_version"`
		Listeners []struct{ Protocol string }
	}
	var file json.RawMessage
	if err := m.fetch(ctx, "overview", &overview); err != nil {
		return err
	}
	if err := m.fetch(ctx, "definitions", &file); err != nil {
		return err
	}
	m.sourceName = overview.Cluster
	m.say("Source: %q, cluster %q.", strings.TrimSpace(overview.Product+" "+overview.Version), overview.Cluster)
	if err := m.checkLogin(ctx); err != nil {
		return err
	}
	importing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var report admin.ImportReport
	if err := m.target.Upload(importing, fmt.Sprintf("definitions?report=true&dry_run=%t", m.DryRun), bytes.NewReader(file), &report); err != nil {
		return fmt.Errorf("importing the definitions: %w", err)
	}
	var counts []string
	for _, section := range slices.Sorted(maps.Keys(report.Counts)) {
		counts = append(counts, fmt.Sprintf("%s %d", section, report.Counts[section]))
	}
	m.say("%s: %s.", m.tense("Copied the definitions", "Would copy the definitions"), strings.Join(counts, ", "))
	for _, l := range overview.Listeners {
		// Warren serves these, with or without TLS, or has its own kind of them.
		if name, _, _ := strings.Cut(l.Protocol, "/"); !slices.Contains([]string{"amqp", "stream", "http", "https", "clustering"}, name) || strings.Contains(l.Protocol, "/web-") {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the source listens for %s, which Warren does not speak", l.Protocol))
		}
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(append(report.Warnings, m.delayedExchanges(file)...)))) {
		m.say("Not supported: %s", printable(warning))
	}
	return m.checkLogin(ctx)
}

func (m *migration) delayedExchanges(file []byte) (warnings []string) {
	var definitions struct {
		Exchanges []struct{ Name, VHost, Type string }
	}
	_ = json.Unmarshal(file, &definitions) // Warren has accepted it.
	for _, x := range definitions.Exchanges {
		if m.Messages && x.Type == "x-delayed-message" {
			warnings = append(warnings, fmt.Sprintf("messages waiting in exchange '%s' in vhost '%s' cannot be read; run again once they are due", x.Name, x.VHost))
		}
	}
	return warnings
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
