package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// A quorum queue counts every message that a killed run was holding as a failed delivery,
// and drops one that passes its delivery limit. No policy lifts a limit that is given as an
// argument. So while its messages are moved, a queue that has no dead-letter exchange gets
// a policy that dead-letters into a rescue queue, and the next run moves what is in there.
//
// The rescue queue is made first and deleted last, so it shows that something is left over.
const (
	rescuePrefix = "warren-migrate."
	// shieldSuffix names the policies that keep the user's and the operator's off the rescue queue.
	shieldSuffix = ".queue"
	// policiesArgument, on a rescue queue, is a digest of the user's policies when it was made.
	policiesArgument = "x-warren-policies"
)

var rescueName = regexp.MustCompile(`^` + regexp.QuoteMeta(rescuePrefix) + `[0-9a-f]{16}$`)

func rescueOf(q queueName) queueName {
	return queueName{Name: fmt.Sprintf("%s%.8x", rescuePrefix, sha256.Sum256([]byte(q.Name))), VHost: q.VHost}
}

// isRescue recognises the name of a rescue queue, or of one of its policies.
func isRescue(name string) bool {
	return rescueName.MatchString(strings.TrimSuffix(name, shieldSuffix))
}

// settings are arguments or a policy's definition. RabbitMQ writes [] for none.
type settings map[string]json.RawMessage

func (s *settings) UnmarshalJSON(b []byte) error {
	if b[0] != '{' {
		return nil
	}
	return json.Unmarshal(b, (*map[string]json.RawMessage)(s))
}

type sourcePolicy struct {
	Name       string   `json:"name"`
	Pattern    string   `json:"pattern"`
	ApplyTo    string   `json:"apply-to"`
	Priority   int64    `json:"priority"`
	Definition settings `json:"definition"`
}

func shieldPaths(rescue queueName) (user, operator string) {
	user = apiclient.Path("policies", rescue.VHost, rescue.Name+shieldSuffix)
	return user, "operator-" + user
}

// only is a pattern for one name. A $ would also match before a final newline.
func only(name string) string { return "^" + regexp.QuoteMeta(name) + `\z` }

// userPolicies returns those of a virtual host that no run has made, and a digest of them.
func (m *migration) userPolicies(ctx context.Context, vhost string) (policies []sourcePolicy, digest string, err error) {
	if err := m.fetch(ctx, apiclient.Path("policies", vhost), &policies); err != nil {
		return nil, "", err
	}
	policies = slices.DeleteFunc(policies, func(p sourcePolicy) bool { return isRescue(p.Name) })
	slices.SortFunc(policies, func(a, b sourcePolicy) int { return cmp.Compare(a.Name, b.Name) })
	text, err := json.Marshal(policies)
	return policies, fmt.Sprintf("%.8x", sha256.Sum256(text)), err
}

// findRescue looks afresh, since another run may have had the lock after the queues were listed.
func (m *migration) findRescue(ctx context.Context, q *sourceQueue) error {
	rescue := rescueOf(q.queueName)
	rules, err := m.rulesOf(ctx, rescue)
	if apiclient.IsNotFound(err) {
		q.rescue = nil
		return nil
	} else if err == nil {
		q.rescue = &sourceQueue{listedQueue: listedQueue{queueName: rescue}}
		_ = json.Unmarshal(rules.Arguments[policiesArgument], &q.rescue.policies) // None differs from every digest.
	}
	return err
}

// isOutdated reports whether the user has changed policies since a rescue queue was made. Its
// policy has then kept rules in force that the user may have lifted.
func (m *migration) isOutdated(ctx context.Context, rescue *sourceQueue) (bool, error) {
	_, digest, err := m.userPolicies(ctx, rescue.VHost)
	return digest != rescue.policies, err
}

// addRescue is for a queue that has a delivery limit and no dead-letter exchange.
func (m *migration) addRescue(ctx context.Context, q *sourceQueue, displaced string) error {
	policies, digest, err := m.userPolicies(ctx, q.VHost)
	if err != nil {
		return err
	}
	if !m.saidRescue {
		m.saidRescue = true
		m.say("Note: a quorum queue has a policy %s* at the source while it is moved. If this run is killed, repeat it to remove that.", rescuePrefix)
	}
	ctx = context.WithoutCancel(ctx) // An interrupt must not leave it half made.
	rescue := rescueOf(q.queueName)
	if q.rescue == nil {
		declaration := admin.Object{"durable": true, "arguments": admin.Object{"x-queue-type": "classic", policiesArgument: digest}}
		if err := m.from.Do(ctx, http.MethodPut, rescue.path(), declaration, nil); err != nil {
			return fmt.Errorf("declaring its rescue queue: %w", err)
		}
		q.rescue = &sourceQueue{listedQueue: listedQueue{queueName: rescue}, policies: digest}
	}
	q.rescue.detached = false
	if err := m.shield(ctx, rescue); err != nil {
		return fmt.Errorf("keeping other policies off its rescue queue: %w", err)
	}
	// Only one policy applies to a queue, so this one has to repeat the one that it displaces.
	// It ranks no higher than that takes, so that a policy which the user adds later wins.
	own := sourcePolicy{Name: rescue.Name, Pattern: only(q.Name), ApplyTo: "queues", Priority: math.MinInt32, Definition: settings{}}
	if i := slices.IndexFunc(policies, func(p sourcePolicy) bool { return p.Name == displaced }); i >= 0 {
		own.Priority = policies[i].Priority + 1
		maps.Copy(own.Definition, policies[i].Definition)
	}
	// An expiry that the user has since lifted would delete messages without dead-lettering them.
	delete(own.Definition, "expires")
	own.Definition["dead-letter-exchange"], own.Definition["dead-letter-routing-key"] = []byte(`""`), fmt.Appendf(nil, "%q", rescue.Name)
	if err := m.from.Do(ctx, http.MethodPut, apiclient.Path("policies", q.VHost, own.Name), own, nil); err != nil {
		return fmt.Errorf("setting its rescue policy: %w", err)
	}
	rules, err := m.rulesOf(ctx, q.queueName)
	if err == nil && rules.Policy != own.Name {
		err = fmt.Errorf("it has the policy %q in place of its rescue policy", rules.Policy)
	}
	return err
}

// shield keeps TTLs and limits off a rescue queue. A policy cannot be empty, so each gives
// a length that is never reached.
func (m *migration) shield(ctx context.Context, rescue queueName) error {
	shield := sourcePolicy{
		Name: rescue.Name + shieldSuffix, Pattern: only(rescue.Name), ApplyTo: "queues", Priority: math.MaxInt32,
		Definition: settings{"max-length": fmt.Append(nil, math.MaxInt32)},
	}
	user, operator := shieldPaths(rescue)
	if err := m.from.Do(ctx, http.MethodPut, user, shield, nil); err != nil {
		return err
	}
	// Hosted brokers forbid operator policies, so one is set only where it is needed.
	rules, err := m.rulesOf(ctx, rescue)
	if err != nil || rules.OperatorPolicy == "" {
		return err
	}
	return m.from.Do(ctx, http.MethodPut, operator, shield, nil)
}

func (m *migration) remove(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		if err := m.from.Do(context.WithoutCancel(ctx), http.MethodDelete, path, nil, nil); err != nil && !apiclient.IsNotFound(err) {
			return fmt.Errorf("removing the source's %s: %w", path, err)
		}
	}
	return nil
}

// restorePolicy gives a queue its own policy back, once no run holds messages of it.
func (m *migration) restorePolicy(ctx context.Context, rescue *sourceQueue) error {
	err := m.remove(ctx, apiclient.Path("policies", rescue.VHost, rescue.Name))
	rescue.detached = err == nil
	return err
}

// removeRescue leaves a rescue queue that has messages, but never the policy that fills it.
func (m *migration) removeRescue(ctx context.Context, s *source, q *sourceQueue) error {
	if err := m.restorePolicy(ctx, q.rescue); err != nil {
		return err
	}
	if err := count(s, q.rescue); err != nil || q.rescue.Ready > 0 {
		return err
	}
	err := m.removeShields(ctx, q.rescue.queueName)
	if err == nil {
		err = m.remove(ctx, q.rescue.path()+"?if-empty=true")
	}
	if err == nil {
		q.rescue = nil
	}
	return err
}

func (m *migration) removeShields(ctx context.Context, rescue queueName) error {
	user, operator := shieldPaths(rescue)
	// A broker that forbids operator policies also refuses to delete one that is not there.
	if m.fetch(context.WithoutCancel(ctx), operator, new(sourcePolicy)) != nil {
		return m.remove(ctx, user)
	}
	return m.remove(ctx, user, operator)
}

// removeStrayPolicies removes those of an earlier run whose rescue queue somebody has deleted.
func (m *migration) removeStrayPolicies(ctx context.Context) error {
	for _, rescue := range m.leftovers {
		_, err := m.rulesOf(ctx, rescue)
		if apiclient.IsNotFound(err) {
			err = cmp.Or(m.remove(ctx, apiclient.Path("policies", rescue.VHost, rescue.Name)), m.removeShields(ctx, rescue))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) sayRescueStays(rescue queueName) {
	m.say("Warning: the source has the policy %s, of a run that has not finished. It hides changes to its queue's own policy until a run with --messages removes it.", rescue)
}
