package topology

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const defaultDeliveryLimit = 20

// Where a setting came from.
const (
	FromArgument       = "argument"
	FromPolicy         = "policy"
	FromOperatorPolicy = "operator_policy"
)

// Setting is one setting that acts on a queue, under its policy key.
type Setting struct {
	Key    string
	Value  any
	Source string
}

// Settings returns what the arguments and policies come to, and which one won.
func (q *Queue) Settings() []Setting {
	var list []Setting
	for i := range rules {
		if v, source := q.resolve(&rules[i]); source != "" {
			list = append(list, Setting{rules[i].key(), v.Any(), source})
		}
	}
	return list
}

// EffectivePolicy returns the operator policy merged onto the policy.
func (q *Queue) EffectivePolicy() amqp.Table {
	var merged amqp.Table
	for i := range rules {
		if v, source := q.fromPolicies(&rules[i]); source != "" {
			merged = append(merged, amqp.Field{Name: rules[i].key(), Value: v})
		}
	}
	return merged.Sorted()
}

func (q *Queue) fromPolicies(r *rule) (v amqp.Value, source string) {
	v, inPolicy := q.policy.value(r.key())
	if imposed, given := q.operatorPolicy.value(r.key()); given && (!inPolicy || r.lowerWins == 0 || !stricter(v, imposed)) {
		return imposed, FromOperatorPolicy
	}
	return v, unless(!inPolicy, FromPolicy)
}

// resolve returns a setting's value and source, which is empty if it is not set.
func (q *Queue) resolve(r *rule) (v amqp.Value, source string) {
	queueType := typeNamed(q.Type)
	if r.policyOf&queueType != 0 {
		v, source = q.fromPolicies(r)
	}
	argument, given := q.Arguments.Get(r.argument)
	switch {
	case !given || r.argumentOf&queueType == 0 || r.check(argument) != "":
		return v, source
	case source == "":
	case r.lowerWins&queueType != 0:
		if stricter(v, argument) {
			return v, source
		}
	case r.policyWins&queueType != 0:
		return v, source
	}
	return argument, FromArgument
}

// stricter compares limits, of which a negative one is none at all.
func stricter(a, b amqp.Value) bool {
	x, _ := a.Int()
	y, _ := b.Int()
	return x >= 0 && (y < 0 || x < y)
}

func (q *Queue) setting(argument string) amqp.Value {
	v, _ := q.resolve(ruleFor(argument))
	return v
}

func (q *Queue) text(argument string) string {
	text, _ := q.setting(argument).Text()
	return text
}

func (q *Queue) number(argument string) int64 {
	n, _ := q.setting(argument).Int()
	return n
}

// NackCountsAsFailure reports whether a basic.nack with requeue counts toward the delivery
// limit, as it did up to RabbitMQ 4.2. Without a policy, the node's setting decides.
func (q *Queue) NackCountsAsFailure(byDefault bool) bool {
	if counts, given := q.setting(nackArgument).Bool(); given {
		return counts
	}
	return byDefault && q.Type != Classic
}

// Config returns what the queue's machine must do. It is worked out on each call.
func (q *Queue) Config() wire.Config {
	c := wire.Config{VHost: q.VHost, Name: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, DelayQueue: q.DelayQueue, Paused: q.Paused}
	safekeeping := q.level >= feature.Safekeeping
	switch q.Type {
	case Quorum:
		c.Kind = wire.Quorum
	case Stream:
		c.Kind = wire.Stream
	}
	if q.Type != Classic && !q.DelayQueue {
		c.DeliveryLimit = message.Limit{Value: defaultDeliveryLimit, Set: true}
		c.DefaultLimit = safekeeping
	}
	for i := range rules {
		if v, source := q.resolve(&rules[i]); source != "" {
			configure(&c, rules[i].key(), v)
		}
	}
	if c.Kind == wire.Quorum && c.Overflow == wire.RejectPublishDLX && !safekeeping {
		c.Overflow = wire.DropHead
	}
	// Held dead letters would defeat a length limit, unless it refuses publishes and that is all it does.
	unlimited := safekeeping && !c.HasLengthLimit()
	c.AtLeastOnce = c.AtLeastOnce && c.DeadLetter && (c.Overflow == wire.RejectPublish || unlimited)
	if safekeeping && c.DeadLetter {
		c.VHostBorn = q.vhostBorn
	}
	if c.Retry == wire.RetryDisabled || c.RetryMin == 0 {
		c.Retry, c.RetryMin, c.RetryMax, c.RetryExponential = wire.RetryDisabled, 0, 0, false
	}
	if c.DeduplicationWindow > 0 {
		c.DeduplicationHeader = cmp.Or(c.DeduplicationHeader, "x-deduplication-header")
	}
	return c
}

// configure stores one value that has passed its rule's check.
func configure(c *wire.Config, key string, v amqp.Value) {
	n, _ := v.Int()
	text, _ := v.Text()
	on, _ := v.Bool()
	limit := message.Limit{Value: max(n, 0), Set: n >= 0}
	duration := min(n, tenYears) // The machine adds it to the time.
	switch key {
	case "message-ttl":
		c.MessageTTL = limit
	case "expires":
		c.Expires = n
	case "max-length":
		c.MaxLength = limit
	case "max-length-bytes":
		c.MaxLengthBytes = limit
	case "overflow":
		c.Overflow = map[string]wire.Overflow{"reject-publish": wire.RejectPublish, "reject-publish-dlx": wire.RejectPublishDLX}[text]
	case "dead-letter-exchange":
		c.DeadLetter, c.DeadLetterExchange = true, text
	case "dead-letter-routing-key":
		c.HasDeadLetterKey, c.DeadLetterKey = true, text
	case "dead-letter-strategy":
		c.AtLeastOnce = text == "at-least-once"
	case "single-active-consumer":
		c.SingleActive = on
	case "max-priority":
		c.MaxPriority = uint8(n)
	case "delivery-limit":
		c.DeliveryLimit, c.DefaultLimit = limit, false
	case "consumer-timeout":
		c.ConsumerTimeout = duration
	case "consumer-disconnected-timeout":
		c.DisconnectedTimeout = max(duration, 1) // To the machine, 0 is "not given".
	case "delayed-retry-type":
		c.Retry = map[string]wire.Retry{"all": wire.RetryAll, "failed": wire.RetryFailed, "returned": wire.RetryReturned}[text]
	case "delayed-retry-min":
		c.RetryMin = duration
	case "delayed-retry-max":
		c.RetryMax = duration
	case "delayed-retry-backoff":
		c.RetryExponential = text == "exponential"
	case "deduplication-window":
		c.DeduplicationWindow = n
	case "deduplication-header":
		c.DeduplicationHeader = text
	case "message-groups":
		c.MessageGroups = on
	case "priority-aging":
		c.PriorityAging = n
	case "max-age":
		c.MaxAge, _ = ParseAge(text)
	case "stream-max-segment-size-bytes":
		c.SegmentBytes = n
	case "stream-compaction-key":
		c.CompactionKey = text
	}
}
