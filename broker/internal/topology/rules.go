package topology

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/feature"
)

// types is a set of the things that an argument or a policy can apply to.
type types uint8

const (
	classic types = 1 << iota
	quorum
	stream
	exchanges

	queues    = classic | quorum
	allQueues = queues | stream
)

func typeNamed(name string) types {
	switch name {
	case Classic:
		return classic
	case Quorum:
		return quorum
	case Stream:
		return stream
	}
	return 0
}

// module returns the name of a queue type in RabbitMQ's error texts.
func (t types) module() string {
	return "rabbit_" + map[types]string{classic: Classic, quorum: Quorum, stream: Stream}[t] + "_queue"
}

const (
	queueTypeArgument = "x-queue-type"
	nackArgument      = "x-nack-counts-as-failure"
	tenYears          = 315_360_000_000
)

// A rule is all that is known of one setting. Its policy key is its argument's
// name without the "x-".
type rule struct {
	argument string
	// check says what a value must be, or "" if it is fine.
	check func(amqp.Value) string
	// argumentOf are the queue types that know the argument. The others refuse it,
	// unless they ignore it. With unchecked, a declare accepts any value, and one
	// that fails the check counts as absent.
	argumentOf         types
	ignored, unchecked bool
	// policyOf are the types on which the policy key acts.
	policyOf types
	operator bool // It may be in an operator policy, which then overrides.
	// Where both are given the argument wins, except on these types.
	policyWins, lowerWins types
	// since is the feature level that the policy key needs.
	since feature.Level
}

func (r *rule) key() string { return r.argument[len("x-"):] }

// rules is only ever read.
var rules = []rule{
	{argument: "x-message-ttl", check: integer(0, tenYears), argumentOf: queues, policyOf: queues, operator: true, lowerWins: queues},
	{argument: "x-expires", check: integer(1, tenYears), argumentOf: queues, policyOf: queues, operator: true, lowerWins: queues},
	{argument: "x-max-length", check: atLeast(0), argumentOf: queues, policyOf: queues, operator: true, lowerWins: queues},
	{argument: "x-max-length-bytes", check: atLeast(0), argumentOf: allQueues, policyOf: allQueues, operator: true, lowerWins: queues, policyWins: stream},
	{argument: "x-overflow", check: oneOf("drop-head", "reject-publish", "reject-publish-dlx"), argumentOf: queues, policyOf: queues, operator: true, policyWins: quorum},
	{argument: "x-dead-letter-exchange", check: shortString, argumentOf: queues, policyOf: queues},
	{argument: "x-dead-letter-routing-key", check: shortString, argumentOf: queues, policyOf: queues},
	{argument: "x-dead-letter-strategy", check: oneOf("at-most-once", "at-least-once"), argumentOf: quorum, policyOf: quorum},
	{argument: "x-single-active-consumer", check: boolean, argumentOf: queues},
	{argument: "x-max-priority", check: integer(0, 255), argumentOf: classic},
	{argument: "x-delivery-limit", check: atLeast(math.MinInt64), argumentOf: quorum, unchecked: true, policyOf: quorum | stream, operator: true, lowerWins: quorum | stream},
	{argument: nackArgument, check: boolean, ignored: true, policyOf: quorum | stream, operator: true, since: feature.Safekeeping},

	{argument: "x-consumer-timeout", check: atLeast(1), argumentOf: quorum, policyOf: quorum, lowerWins: quorum},
	{argument: "x-consumer-disconnected-timeout", check: atLeast(0), argumentOf: quorum, policyOf: quorum, lowerWins: quorum},
	{argument: "x-delayed-retry-type", check: oneOf("disabled", "all", "failed", "returned"), argumentOf: quorum, unchecked: true, policyOf: queues},
	{argument: "x-delayed-retry-min", check: atLeast(1), argumentOf: quorum, unchecked: true, policyOf: queues},
	{argument: "x-delayed-retry-max", check: atLeast(1), argumentOf: quorum, unchecked: true, policyOf: queues},
	{argument: "x-delayed-retry-backoff", check: oneOf("linear", "exponential"), argumentOf: queues, policyOf: queues},
	{argument: "x-deduplication-window", check: integer(1, tenYears), argumentOf: queues, policyOf: queues},
	{argument: "x-deduplication-header", check: headerName, argumentOf: queues, policyOf: queues},
	{argument: "x-message-groups", check: boolean, argumentOf: queues, policyOf: queues},
	{argument: "x-priority-aging", check: integer(1, tenYears), argumentOf: queues, policyOf: queues},

	{argument: "x-max-age", check: age, argumentOf: stream, policyOf: stream, policyWins: stream},
	{argument: "x-stream-max-segment-size-bytes", check: atLeast(0), argumentOf: stream, policyOf: stream},
	{argument: "x-stream-compaction-key", check: headerName, argumentOf: stream, policyOf: stream},

	// These count only when the queue is placed. RabbitMQ's stream clients still
	// send the old names of "balanced".
	{argument: "x-quorum-initial-group-size", check: atLeast(1), argumentOf: quorum},
	{argument: "x-target-group-size", check: atLeast(1), ignored: true, policyOf: quorum, operator: true},
	{argument: "x-initial-cluster-size", check: atLeast(1), argumentOf: stream, policyOf: stream},
	{argument: "x-queue-leader-locator", check: oneOf("client-local", "balanced", "least-leaders", "random"), argumentOf: allQueues, policyOf: allQueues},
	{argument: "x-queue-master-locator", check: shortString, argumentOf: classic, policyOf: classic},

	// These tune storage that Warren does not have, and do nothing.
	{argument: "x-max-in-memory-length", check: atLeast(0), argumentOf: quorum, policyOf: quorum, operator: true, lowerWins: quorum},
	{argument: "x-max-in-memory-bytes", check: atLeast(0), argumentOf: quorum, policyOf: quorum, operator: true, lowerWins: quorum},
	{argument: "x-queue-mode", check: oneOf("default", "lazy"), argumentOf: classic, policyOf: classic},
	{argument: "x-queue-version", check: integer(1, 2), argumentOf: classic, policyOf: classic, operator: true},
	{argument: "x-stream-filter-size-bytes", check: integer(16, 255), argumentOf: stream, ignored: true, policyOf: stream},

	{argument: "x-" + alternateExchange, check: shortString, ignored: true, policyOf: exchanges},
}

func ruleFor(argument string) *rule {
	for i := range rules {
		if rules[i].argument == argument {
			return &rules[i]
		}
	}
	return nil
}

func unless(fine bool, requirement string) string {
	if fine {
		return ""
	}
	return requirement
}

func integer(lowest, highest int64) func(amqp.Value) string {
	requirement := fmt.Sprintf("an integer from %d to %d", lowest, highest)
	switch {
	case lowest == math.MinInt64:
		requirement = "an integer"
	case highest == math.MaxInt64:
		requirement = fmt.Sprintf("an integer of at least %d", lowest)
	}
	return func(v amqp.Value) string {
		n, isInt := v.Int()
		return unless(isInt && lowest <= n && n <= highest, requirement)
	}
}

func atLeast(lowest int64) func(amqp.Value) string { return integer(lowest, math.MaxInt64) }

func oneOf(choices ...string) func(amqp.Value) string {
	requirement := "one of " + strings.Join(choices, ", ")
	return func(v amqp.Value) string {
		text, _ := v.Text()
		return unless(slices.Contains(choices, text), requirement)
	}
}

func boolean(v amqp.Value) string { return unless(v.Kind() == amqp.KindBool, "a boolean") }

func shortString(v amqp.Value) string {
	return unless(v.Kind() == amqp.KindString && len(v.Data()) <= amqp.MaxShortString, "a string of at most 255 bytes")
}

func headerName(v amqp.Value) string {
	return unless(shortString(v) == "" && len(v.Data()) > 0, "the name of a header")
}

func age(v amqp.Value) string {
	text, _ := v.Text()
	_, ok := ParseAge(text)
	return unless(ok, "a positive number and one of Y, M, D, h, m, s, such as 7D")
}

// ParseAge converts the syntax of x-max-age to milliseconds.
func ParseAge(text string) (milliseconds int64, ok bool) {
	const day = 24 * 3600
	if text == "" {
		return 0, false
	}
	unit := strings.IndexByte("smhDMY", text[len(text)-1])
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if unit < 0 || err != nil || n == 0 {
		return 0, false
	}
	scale := 1000 * [...]int64{1, 60, 3600, day, 30 * day, 365 * day}[unit]
	// Far beyond any real age, and safe to add to a time.
	return min(int64(n), 100*tenYears/scale) * scale, true
}
