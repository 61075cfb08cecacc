package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/exchange"
)

// shortestKeep is how long a queue must keep a dead letter for the next run to find it. The
// waiting queue of a retry loop does not: RabbitMQ drops the message as a cycle when it expires.
const shortestKeep = time.Hour

// queueRules are the settings of a queue at the source.
type queueRules struct {
	Policy         string
	OperatorPolicy string `json:"operator_policy"`
	Exclusive      bool
	Arguments      settings
	Effective      settings `json:"effective_policy_definition"`
	DeliveryLimit  any      `json:"delivery_limit"` // Only from 4.0 on, which has a default.
}

func (m *migration) rulesOf(ctx context.Context, q queueName) (r queueRules, err error) {
	// The statistics may not have the latest policy yet.
	err = m.fetch(ctx, q.path()+"?disable_stats=true", &r)
	return r, err
}

// text returns a setting for which an argument goes before a policy.
func (r *queueRules) text(key string) (value string, set bool) {
	if json.Unmarshal(r.Arguments["x-"+key], &value) == nil {
		return value, true
	}
	err := json.Unmarshal(r.Effective[key], &value)
	return value, err == nil
}

// below reports whether an argument or a policy gives a number that is less than limit.
func (r *queueRules) below(key string, limit int64) bool {
	for _, raw := range []json.RawMessage{r.Arguments["x-"+key], r.Effective[key]} {
		if value := limit; json.Unmarshal(raw, &value) == nil && value < limit {
			return true
		}
	}
	return false
}

func (r *queueRules) hasDeliveryLimit() bool {
	given := r.Arguments["x-delivery-limit"] != nil || r.Effective["delivery-limit"] != nil
	return r.DeliveryLimit != "unlimited" && (r.DeliveryLimit != nil || given)
}

// checkDeadLetters refuses a queue whose own dead-letter exchange could drop a message. The
// rescue queue cannot step in: no policy overrides an exchange that is given as an argument,
// and a binding there would take messages from its alternate exchange and from other queues.
func (m *migration) checkDeadLetters(ctx context.Context, q queueName, rules *queueRules) error {
	strategy, _ := rules.text("dead-letter-strategy")
	if overflow, _ := rules.text("overflow"); strategy == "at-least-once" && overflow == "reject-publish" {
		return nil // The queue keeps what it cannot route.
	}
	r := route{migration: m, from: q, seen: map[string]bool{}}
	r.key, r.keyKnown = rules.text("dead-letter-routing-key")
	name, _ := rules.text("dead-letter-exchange")
	if kept, err := r.exchangeKeeps(ctx, name); kept || err != nil {
		return err
	}
	keys := "every routing key"
	if r.keyKnown {
		keys = fmt.Sprintf("the key %q", r.key)
	}
	return fmt.Errorf("its dead-letter exchange %q does not route %s to another queue that keeps messages for an hour; "+
		"give it such a route, by a binding or an alternate exchange", name, keys)
}

// route follows a queue's dead letters. Without a key of the queue's, each keeps its own,
// which can be any.
type route struct {
	*migration
	from     queueName
	key      string
	keyKnown bool
	seen     map[string]bool // The exchanges on the way here.
}

type sourceBinding struct {
	Destination string
	Type        string `json:"destination_type"`
	Key         string `json:"routing_key"`
	Arguments   settings
}

func (r *route) queueKeeps(ctx context.Context, name string) (bool, error) {
	if name == "" || name == r.from.Name {
		return false, nil // RabbitMQ drops a dead letter that would return to its queue.
	}
	rules, err := r.rulesOf(ctx, queueName{Name: name, VHost: r.from.VHost})
	if apiclient.IsNotFound(err) {
		return false, nil
	}
	brief := rules.below("message-ttl", shortestKeep.Milliseconds()) || rules.below("expires", shortestKeep.Milliseconds())
	return err == nil && !rules.Exclusive && !brief && !rules.below("max-length", 1), err
}

func (r *route) exchangeKeeps(ctx context.Context, name string) (bool, error) {
	if name == "" {
		return r.queueKeeps(ctx, r.key)
	} else if r.seen[name] {
		return false, nil
	}
	r.seen[name] = true
	defer delete(r.seen, name)
	var x struct {
		Type, Policy string
		Arguments    settings
	}
	var bindings []sourceBinding
	path := apiclient.Path("exchanges", r.from.VHost, name)
	if err := r.fetch(ctx, path+"?disable_stats=true", &x); apiclient.IsNotFound(err) {
		return false, nil
	} else if err := cmp.Or(err, r.fetch(ctx, path+"/bindings/source", &bindings)); err != nil {
		return false, err
	}
	allKeep := true // Of the bindings that may match.
	for _, b := range bindings {
		must, may := r.matches(x.Type, b)
		if !may || !must && !allKeep {
			continue
		}
		keeps := r.queueKeeps
		if b.Type == "exchange" {
			keeps = r.exchangeKeeps
		}
		kept, err := keeps(ctx, b.Destination)
		if err != nil || kept && must {
			return kept, err
		}
		allKeep = allKeep && kept
	}
	if picksOne := x.Type == exchange.ConsistentHash || x.Type == exchange.ModulusHash; !allKeep || picksOne && len(bindings) > 0 {
		return allKeep, nil
	}
	var policy sourcePolicy
	if x.Policy != "" {
		if err := r.fetch(ctx, apiclient.Path("policies", r.from.VHost, x.Policy), &policy); err != nil {
			return false, err
		}
	}
	for _, given := range []settings{x.Arguments, policy.Definition} {
		if alternate := ""; json.Unmarshal(given["alternate-exchange"], &alternate) == nil {
			return r.exchangeKeeps(ctx, alternate)
		}
	}
	return false, nil
}

// matches reports whether a binding takes every dead letter, and whether it can take any.
func (r *route) matches(exchangeType string, b sourceBinding) (must, may bool) {
	switch {
	case exchangeType == exchange.Fanout, exchangeType == exchange.Topic && b.Key == "#":
		return true, true
	case exchangeType == exchange.Headers:
		return len(b.Arguments) == 0, true
	case !r.keyKnown || exchangeType != exchange.Direct && exchangeType != exchange.Topic:
		return false, true
	}
	table, _ := exchange.New(exchangeType, nil) // Neither type has arguments that could be wrong.
	table, refused := table.Bind(exchange.Binding{Key: b.Key})
	must = refused == nil && len(new(exchange.Matcher).Match(nil, table, []string{r.key}, nil)) > 0
	return must, must || refused != nil
}
