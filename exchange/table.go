// Package exchange decides where a message goes: routing keys and properties in,
// bindings out. It does no I/O and knows nothing of queues but their names.
//
// Invariant: a Table never changes. Bind and Unbind return a new one that shares
// nearly everything with the old, so publishers route without locks. The only
// mutable state is a Matcher's scratch space, which belongs to one goroutine.
package exchange

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/internal/refusal"
)

// The exchange types.
const (
	Direct         = "direct"
	Fanout         = "fanout"
	Topic          = "topic"
	Headers        = "headers"
	ConsistentHash = "x-consistent-hash"
	ModulusHash    = "x-modulus-hash"
	LocalRandom    = "x-local-random"
	// Delayed routes as the type that its x-delayed-type argument names. Holding
	// messages back is the caller's job.
	Delayed = "x-delayed-message"
)

// Destination is the queue or exchange at the far end of a binding.
type Destination struct {
	Name     string
	Exchange bool
}

// Binding leads from an exchange to a destination. All four fields identify it;
// the order of its arguments does not count.
type Binding struct {
	Source      string
	Destination Destination
	Key         string
	Arguments   amqp.Table
}

// identity tells apart the bindings of one exchange.
type identity struct {
	destination    Destination
	key, arguments string
}

func identify(b *Binding) identity {
	return identity{b.Destination, b.Key, string(b.Arguments.Sorted().Append(nil))}
}

// bound is a binding with what its exchange's type has parsed out of it.
type bound struct {
	Binding
	headers *headerRule
	weight  float64
	salt    uint64
}

type boundSet = pmap.Map[*bound, struct{}]

// Table holds the bindings of one exchange.
type Table struct {
	routesAs string
	hashed   hashSource
	all      pmap.Map[identity, *bound]
	direct   pmap.Map[string, boundSet]
	topic    *topicNode
	// flat serves the types that look at every binding. It is built by the first
	// message after a change, so a run of binds does not pay for it.
	flat *flatList
}

type flatList struct {
	once sync.Once
	list []*bound
}

// New returns the empty table of an exchange with this type and these arguments.
func New(exchangeType string, arguments amqp.Table) (*Table, *refusal.Error) {
	t := &Table{routesAs: exchangeType, flat: new(flatList)}
	if exchangeType == Delayed {
		inner, _ := arguments.Get("x-delayed-type")
		t.routesAs, _ = inner.Text()
		if t.routesAs == Delayed {
			return nil, refuse("Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'")
		}
	}
	switch t.routesAs {
	case Direct, Fanout, Topic, Headers, ModulusHash, LocalRandom:
		return t, nil
	case ConsistentHash:
		var err *refusal.Error
		if t.hashed, err = parseHashSource(arguments); err != nil {
			return nil, err
		}
		return t, nil
	}
	if exchangeType == Delayed {
		return nil, refuse("Invalid argument, 'x-delayed-type' must be an existing exchange type")
	}
	return nil, refuse("unknown exchange type '%s'", exchangeType)
}

func refuse(format string, args ...any) *refusal.Error {
	return refusal.Errorf(refusal.Invalid, format, args...)
}

// RoutesAs returns the type whose rules the table follows, which is never Delayed.
func (t *Table) RoutesAs() string { return t.routesAs }

// KeysDecide reports whether the same routing keys always match the same bindings.
func (t *Table) KeysDecide() bool {
	return t.routesAs != Headers && t.routesAs != LocalRandom && t.hashed == hashSource{}
}

// Len returns the number of bindings.
func (t *Table) Len() int { return t.all.Len() }

// Bindings yields every binding, in no fixed order. They must not be changed.
func (t *Table) Bindings() iter.Seq[*Binding] {
	return func(yield func(*Binding) bool) {
		for b := range t.all.Values() {
			if !yield(&b.Binding) {
				return
			}
		}
	}
}

// Find returns the table's own copy of b, or nil.
func (t *Table) Find(b Binding) *Binding {
	if found := t.all.At(identify(&b)); found != nil {
		return &found.Binding
	}
	return nil
}

// Bind returns a table that has b: t itself if it has it already.
func (t *Table) Bind(binding Binding) (*Table, *refusal.Error) {
	id := identify(&binding)
	if t.all.At(id) != nil {
		return t, nil
	}
	b := &bound{Binding: binding}
	next := t.with(t.all.Set(id, b))
	var err *refusal.Error
	switch t.routesAs {
	case Direct:
		next.direct = t.direct.Set(b.Key, t.direct.At(b.Key).Set(b, struct{}{}))
	case Topic:
		next.topic = t.topic.edit(splitTopic(b.Key), func(s boundSet) boundSet { return s.Set(b, struct{}{}) })
	case Headers:
		b.headers, err = parseHeaderRule(b.Arguments)
	case ConsistentHash:
		b.weight, err = parseWeight(b.Key)
		b.salt = hashOf(b.Destination.Name)
	case LocalRandom:
		if b.Key != "" {
			err = refuse("Non empty binding '%s' key not permitted", b.Key)
		}
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

// Unbind returns a table that lacks b: t itself if it lacks it already.
func (t *Table) Unbind(binding Binding) *Table {
	id := identify(&binding)
	b := t.all.At(id)
	if b == nil {
		return t
	}
	next := t.with(t.all.Delete(id))
	switch t.routesAs {
	case Direct:
		if rest := t.direct.At(b.Key).Delete(b); rest.Len() > 0 {
			next.direct = t.direct.Set(b.Key, rest)
		} else {
			next.direct = t.direct.Delete(b.Key)
		}
	case Topic:
		next.topic = t.topic.edit(splitTopic(b.Key), func(s boundSet) boundSet { return s.Delete(b) })
	}
	return next
}

func (t *Table) with(all pmap.Map[identity, *bound]) *Table {
	next := *t
	next.all, next.flat = all, new(flatList)
	return &next
}

func (t *Table) list() []*bound {
	t.flat.once.Do(func() {
		list := slices.AppendSeq(make([]*bound, 0, t.all.Len()), t.all.Values())
		if t.routesAs == ModulusHash {
			// Every node, and every restart, must number the bindings alike.
			slices.SortFunc(list, func(a, b *bound) int { return compareDestinations(a.Destination, b.Destination) })
		}
		t.flat.list = list
	})
	return t.flat.list
}

func compareDestinations(a, b Destination) int {
	switch {
	case a.Name != b.Name || a.Exchange == b.Exchange:
		return cmp.Compare(a.Name, b.Name)
	case a.Exchange:
		return 1
	}
	return -1
}
