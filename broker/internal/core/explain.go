package core

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// Explanation is where a message would go, and how.
type Explanation struct {
	Queues []string // Sorted.
	Steps  []Step   // Exchange by exchange, in the order of their visits.
}

// Step is one thing that an exchange does with a message: it follows Binding, or
// holds the message back first (Delayed), or else hands it to Alternate.
type Step struct {
	Exchange  string
	Binding   *topology.Binding
	Alternate string
	Delayed   bool
}

// Explain routes a message without publishing it. A delayed one is followed to
// where it would go if it were due now. The user needs write or read access.
func (s *Session) Explain(exchange, key string, headers amqp.Table) (Explanation, error) {
	var e Explanation
	v, err := s.view()
	if err == nil {
		err = v.checkExchange(exchange, Write, Read)
	}
	if err != nil {
		return e, err
	}
	x := v.host.Exchange(exchange)
	if x == nil {
		return e, topology.NoExchange(s.vhost, exchange)
	}
	var p amqp.Properties
	if err := p.Parse(p.AppendEdited(nil, amqp.Edit{SetHeaders: headers})); err != nil {
		return e, refusal.Errorf(refusal.Invalid, "invalid headers: %s", err)
	}
	keys, _, err := appendCopyKeys([]string{key}, p.Headers())
	if err != nil {
		return e, err
	}
	steps := map[string][]Step{}
	w := walk{view: v, observe: func(step Step) { steps[step.Exchange] = append(steps[step.Exchange], step) }}
	w.run(x, keys, &p, true)
	for _, x := range w.exchanges.list {
		if x.DelayQueue != 0 && asksForDelay(&p) {
			e.Steps = append(e.Steps, Step{Exchange: x.Name, Delayed: true})
		}
		// An exchange with several steps has matched bindings, and nothing else.
		slices.SortFunc(steps[x.Name], func(a, b Step) int {
			return cmp.Or(cmp.Compare(a.Binding.Destination.Name, b.Binding.Destination.Name), cmp.Compare(a.Binding.Key, b.Binding.Key))
		})
		e.Steps = append(e.Steps, slices.Compact(steps[x.Name])...)
	}
	for _, q := range w.queues.list {
		e.Queues = append(e.Queues, q.Name)
	}
	slices.Sort(e.Queues)
	return e, nil
}
