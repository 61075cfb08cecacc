package exchange

import (
	"math/rand/v2"

	"github.com/warrenmq/warren/amqp"
)

// Matcher routes messages through tables. Once its scratch space has grown it
// allocates nothing. The zero value is ready to use.
type Matcher struct {
	// Local says which destinations an x-local-random exchange may pick; nil
	// allows all.
	Local func(Destination) bool

	topic topicWalk
}

// Match appends to out the bindings of t that a message matches. keys holds its
// routing key and then any CC and BCC keys; the types that pick one destination
// look only at the first. A binding may be appended once for each key.
func (m *Matcher) Match(out []*Binding, t *Table, keys []string, properties *amqp.Properties) []*Binding {
	if t.Len() == 0 || len(keys) == 0 {
		return out
	}
	switch t.routesAs {
	case Direct:
		for _, key := range keys {
			out = appendSet(out, t.direct.At(key))
		}
	case Topic:
		for _, key := range keys {
			out = m.topic.match(out, t.topic, key)
		}
	case Fanout:
		for _, b := range t.list() {
			out = append(out, &b.Binding)
		}
	case Headers:
		headers := properties.Headers()
		for _, b := range t.list() {
			if b.headers.matches(headers) {
				out = append(out, &b.Binding)
			}
		}
	case ConsistentHash:
		out = append(out, &rendezvous(t.list(), t.hashed.hash(keys[0], properties)).Binding)
	case ModulusHash:
		list := t.list()
		out = append(out, &list[hashOf(keys[0])%uint64(len(list))].Binding)
	case LocalRandom:
		if b := m.pickLocal(t.list()); b != nil {
			out = append(out, &b.Binding)
		}
	}
	return out
}

func appendSet(out []*Binding, set boundSet) []*Binding {
	for b := range set.All() {
		out = append(out, &b.Binding)
	}
	return out
}

// pickLocal gives each local destination the same chance, in one pass.
func (m *Matcher) pickLocal(list []*bound) (picked *bound) {
	candidates := 0
	for _, b := range list {
		if m.Local != nil && !m.Local(b.Destination) {
			continue
		}
		if candidates++; rand.IntN(candidates) == 0 {
			picked = b
		}
	}
	return picked
}
