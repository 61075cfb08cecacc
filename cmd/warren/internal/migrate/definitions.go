package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/exchange"
)

// overview is what the source says of itself.
type overview struct {
	Cluster string `json:"cluster_name"`
	Product string `json:"product_name"`
	// A vendor's build has a version of its own beside RabbitMQ's.
	ProductVersion string `json:"product_version"`
	Version        string `json:"rabbitmq_version"`
	WarrenVersion  string `json:"warren_version"`
	Listeners      []struct {
		Protocol string
		Port     int
	}
}

func (o *overview) isWarren() bool { return o.WarrenVersion != "" }

// olderThan43 reports whether the source is RabbitMQ 4.2 or older.
func (o *overview) olderThan43() bool {
	var major, minor int
	_, err := fmt.Sscanf(o.Version, "%d.%d", &major, &minor)
	return err == nil && (major < 4 || major == 4 && minor < 3)
}

type sourceExchange struct{ Name, VHost, Type string }

func (x sourceExchange) String() string {
	return fmt.Sprintf("exchange %q in vhost %q", x.Name, x.VHost)
}

// checkLogin falls back on the source's administrator. The definitions replace the
// password of any user of Warren's who has a namesake there, such as guest.
func (m *migration) checkLogin(ctx context.Context) error {
	err := m.target.Do(ctx, http.MethodGet, "whoami", nil, nil)
	if apiclient.RefusedWith(err, http.StatusUnauthorized) {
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
	o := &m.overview
	if err := m.fetch(ctx, "overview", o); err != nil {
		return err
	}
	file, err := m.fetchDefinitions(ctx)
	if err != nil {
		return err
	}
	m.say("Source: %q, cluster %q.", strings.TrimSpace(o.Product+" "+cmp.Or(o.ProductVersion, o.Version)), o.Cluster)
	if err := m.checkLogin(ctx); err != nil {
		return err
	}
	importing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var report admin.MigrationReport
	err = m.target.Upload(importing, fmt.Sprintf("migration?dry_run=%t&older_nack_rule=%t", m.dryRun, o.olderThan43()), bytes.NewReader(file), &report)
	if apiclient.IsNotFound(err) {
		return errors.New("the target is not a Warren of this release; upgrade it first")
	} else if err != nil {
		return fmt.Errorf("importing the definitions: %w", err)
	}
	var counts []string
	for _, section := range slices.Sorted(maps.Keys(report.Counts)) {
		counts = append(counts, fmt.Sprintf("%s %d", section, report.Counts[section]))
	}
	verb := "Copied"
	if m.dryRun {
		verb = "Would copy"
	}
	m.say("%s the definitions: %s.", verb, strings.Join(counts, ", "))
	for _, note := range report.Notes {
		m.say("Note: %s.", printable(note))
	}
	m.warn(report.Warnings)
	if m.dryRun || !m.withMessages {
		return nil
	}
	return m.checkLogin(ctx)
}

// fetchDefinitions leaves out the rescue queues of an earlier run, and their policies.
func (m *migration) fetchDefinitions(ctx context.Context) ([]byte, error) {
	var file map[string]json.RawMessage
	err := m.fetch(ctx, "definitions", &file)
	if err == nil && file["exchanges"] != nil {
		err = json.Unmarshal(file["exchanges"], &m.exchanges)
	}
	for _, section := range []string{"queues", "policies", "parameters"} {
		var entries []json.RawMessage
		if err != nil || json.Unmarshal(file[section], &entries) != nil {
			continue // Warren says what is wrong with it.
		}
		file[section], err = json.Marshal(slices.DeleteFunc(entries, func(raw json.RawMessage) bool {
			var entry queueName
			ours := json.Unmarshal(raw, &entry) == nil && isRescue(entry.Name)
			if ours && section == "policies" {
				m.noteLeftover(entry)
			}
			return ours
		}))
	}
	if err != nil {
		return nil, err
	}
	// Parameters are kept as they are written, so their text must not be escaped anew.
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(file)
	return out.Bytes(), err
}

func (m *migration) noteLeftover(policy queueName) {
	name, isShield := strings.CutSuffix(policy.Name, shieldSuffix)
	m.leftovers = append(m.leftovers, queueName{Name: name, VHost: policy.VHost})
	if !isShield {
		m.sayRescueStays(policy)
	}
}

// warn says what Warren leaves out, and what it does in another way.
func (m *migration) warn(unsupported []string) {
	for _, l := range m.overview.Listeners {
		// Warren serves these, with or without TLS, or has its own kind of them.
		if name, _, _ := strings.Cut(l.Protocol, "/"); !slices.Contains([]string{"amqp", "stream", "http", "https", "clustering"}, name) || strings.Contains(l.Protocol, "/web-") {
			unsupported = append(unsupported, fmt.Sprintf("the source listens for %s, which Warren does not speak", l.Protocol))
		}
	}
	for _, x := range m.exchanges {
		switch {
		case x.Type == exchange.Delayed && m.withMessages:
			unsupported = append(unsupported, fmt.Sprintf("messages waiting in %s cannot be read; run again once they are due", x))
		case x.Type == exchange.ConsistentHash || x.Type == exchange.ModulusHash:
			m.say("Warning: %s hashes in another way in Warren, so keys will change queue. Where their order matters, let its queues run empty before the publishers move.", x)
		}
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(unsupported))) {
		m.say("Not supported: %s", printable(warning))
	}
}
