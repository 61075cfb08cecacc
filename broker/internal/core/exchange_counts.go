package core

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/topology"
)

// ExchangeCounts counts the publishes to an exchange, and the copies that reached queues.
type ExchangeCounts struct {
	VHost, Name string
	In, Out     uint64
}

type exchangeKey struct{ vhost, name string }

type exchangeCounter struct {
	name    string
	in, out atomic.Uint64
	pruned  atomic.Bool
}

// exchangeTable has a counter for each exchange that was published to on this node.
type exchangeTable struct {
	mu       sync.RWMutex
	counters map[exchangeKey]*exchangeCounter
	pruneAt  int
}

func (t *exchangeTable) counter(state *topology.State, vhost string, name []byte) *exchangeCounter {
	t.mu.RLock()
	counter := t.counters[exchangeKey{vhost, string(name)}]
	t.mu.RUnlock()
	if counter != nil {
		return counter
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counters) >= t.pruneAt {
		t.prune(state)
	}
	key := exchangeKey{vhost, string(name)}
	if t.counters[key] == nil {
		t.counters[key] = &exchangeCounter{name: key.name}
	}
	return t.counters[key]
}

// prune forgets exchanges that have been deleted.
func (t *exchangeTable) prune(state *topology.State) {
	for key, counter := range t.counters {
		if vhost := state.VHost(key.vhost); vhost == nil || vhost.Exchange(key.name) == nil {
			counter.pruned.Store(true)
			delete(t.counters, key)
		}
	}
	t.pruneAt = 2*len(t.counters) + 64
}

// ExchangeCounts lists the exchanges that this node's clients have published to.
func (c *Core) ExchangeCounts() []ExchangeCounts {
	t := &c.exchanges
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prune(c.State())
	list := make([]ExchangeCounts, 0, len(t.counters))
	for key, counter := range t.counters {
		list = append(list, ExchangeCounts{key.vhost, key.name, counter.in.Load(), counter.out.Load()})
	}
	return list
}

// exchangeTally gathers a publisher's run of publishes to one exchange.
type exchangeTally struct {
	counter *exchangeCounter
	in, out uint64
}

func (t *exchangeTally) count(s *Session, exchange []byte, destinations int) {
	if t.counter == nil || t.counter.name != string(exchange) || t.counter.pruned.Load() {
		t.flush()
		t.counter = s.core.exchanges.counter(s.core.State(), s.vhost, exchange)
	}
	t.in++
	t.out += uint64(destinations)
}

func (t *exchangeTally) flush() {
	if t.in > 0 {
		t.counter.in.Add(t.in)
		t.counter.out.Add(t.out)
		t.in, t.out = 0, 0
	}
}
