package topology

import (
	"fmt"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/refusal"
)

// show formats a value that a client sent, short enough to leave room in a reply.
func show(v amqp.Value) string { return fmt.Sprintf("'%.60s' of type '%s'", plain(v), v.Kind()) }

func plain(v amqp.Value) string {
	if text, isText := v.Text(); isText {
		return text
	}
	return v.String()
}

// checkExchangeArgument checks an argument that names an exchange.
func checkExchangeArgument(of fmt.Stringer, arguments amqp.Table, name string) *refusal.Error {
	if v, given := arguments.Get(name); given && v.Kind() != amqp.KindString {
		return refuse("invalid type '%s' for arg '%s' in %s", v.Kind(), name, of)
	}
	return nil
}

func checkQueueArguments(q *Queue) *refusal.Error {
	if err := checkExchangeArgument(q, q.Arguments, "x-dead-letter-exchange"); err != nil {
		return err
	}
	queueType := typeNamed(q.Type)
	for _, f := range q.Arguments {
		switch r := ruleFor(f.Name); {
		case r == nil:
		case r.argumentOf&queueType == 0:
			if !r.ignored {
				return refuse("invalid arg '%s' for %s of queue type %s", f.Name, q, queueType.module())
			}
		case !r.unchecked && r.check(f.Value) != "":
			return refuse("invalid arg '%s' for %s: must be %s, not %s", f.Name, q, r.check(f.Value), show(f.Value))
		}
	}
	_, hasExchange := q.Arguments.Get("x-dead-letter-exchange")
	if _, hasKey := q.Arguments.Get("x-dead-letter-routing-key"); hasKey && !hasExchange {
		return refuse("invalid arg 'x-dead-letter-routing-key' for %s: routing_key_but_no_dlx_defined", q)
	}
	return nil
}

func sameProperty[T comparable](of fmt.Stringer, name string, received, current T) *refusal.Error {
	if received == current {
		return nil
	}
	return refuse("inequivalent arg '%s' for %s: received '%v' but current is '%v'", name, of, received, current)
}

func sameArgument(of fmt.Stringer, name string, declared, existing amqp.Table) *refusal.Error {
	received, isReceived := declared.Get(name)
	current, isCurrent := existing.Get(name)
	if isReceived == isCurrent && received.Equal(current) {
		return nil
	}
	a, aIsInt := received.Int()
	b, bIsInt := current.Int()
	if aIsInt && bIsInt {
		return sameProperty(of, name, a, b)
	}
	if isReceived && isCurrent && received.Kind() == current.Kind() {
		return refuse("inequivalent arg '%s' for %s: received '%s' but current is '%s'", name, of, plain(received), plain(current))
	}
	describe := func(v amqp.Value, given bool) string {
		if !given {
			return "none"
		}
		return "the value " + show(v)
	}
	return refuse("inequivalent arg '%s' for %s: received %s but current is %s", name, of, describe(received, isReceived), describe(current, isCurrent))
}
