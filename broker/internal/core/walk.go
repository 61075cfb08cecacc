package core

import (
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
)

// walk follows a message from exchange to exchange, visiting each once.
type walk struct {
	view
	route Route
	// observe, unless nil, hears of each step.
	observe func(Step)

	matcher   exchange.Matcher
	matched   []*exchange.Binding
	exchanges distinct[*topology.Exchange]
	queues    distinct[*topology.Queue]
}

// run fills in route, and reports whether the keys alone decided it.
func (w *walk) run(source *topology.Exchange, keys []string, p *amqp.Properties, due bool) (keysDecided bool) {
	w.route = Route{Targets: w.route.Targets[:0], Replies: w.route.Replies[:0]}
	w.queues.reset()
	w.exchanges.reset()
	w.exchanges.add(source)
	keysDecided = true
	for i := 0; i < len(w.exchanges.list); i++ {
		x := w.exchanges.list[i]
		keysDecided = keysDecided && x.DelayQueue == 0 && x.Routes.KeysDecide()
		switch {
		case x.Name == "":
			w.byQueueName(keys)
		case x.DelayQueue != 0 && !due && asksForDelay(p):
			w.reach(w.state.QueueByID(x.DelayQueue))
		default:
			w.byBindings(x, keys, p)
		}
	}
	w.route.Queues = len(w.queues.list)
	return keysDecided
}

func (w *walk) byQueueName(keys []string) {
	for _, key := range keys {
		if q := w.host.Queue(key); q != nil {
			if w.observe != nil {
				w.observe(Step{Binding: &topology.Binding{Destination: exchange.Destination{Name: q.Name}, Key: q.Name}})
			}
			w.reach(q)
		} else if IsReplyAddress(key) && !slices.Contains(w.route.Replies, key) {
			w.route.Replies = append(w.route.Replies, strings.Clone(key))
		}
	}
}

func (w *walk) byBindings(x *topology.Exchange, keys []string, p *amqp.Properties) {
	if w.matcher.Local == nil {
		w.matcher.Local = w.isLocal
	}
	w.matched = w.matcher.Match(w.matched[:0], x.Routes, keys, p)
	for _, b := range w.matched {
		w.step(Step{Exchange: x.Name, Binding: b})
		if b.Destination.Exchange {
			w.exchanges.add(w.host.Exchange(b.Destination.Name))
		} else {
			w.reach(w.host.Queue(b.Destination.Name))
		}
	}
	if len(w.matched) == 0 && x.HasAlternate {
		if alternate := w.host.Exchange(x.Alternate); alternate != nil {
			w.step(Step{Exchange: x.Name, Alternate: alternate.Name})
			w.exchanges.add(alternate)
		}
	}
}

func (w *walk) step(s Step) {
	if w.observe != nil {
		w.observe(s)
	}
}

func (w *walk) isLocal(d exchange.Destination) bool {
	return !d.Exchange && w.host.Queue(d.Name).Home == w.session.core.cluster.Self()
}

func (w *walk) reach(q *topology.Queue) {
	if w.queues.add(q) {
		t := w.target(q.Shard)
		t.Refs, t.Queues = append(t.Refs, Ref(q)), append(t.Queues, q)
	}
}

func (w *walk) target(id topology.ShardID) *Target {
	targets := w.route.Targets
	for i := range targets {
		if targets[i].Shard == id {
			return &targets[i]
		}
	}
	// Reslicing, where append would overwrite, keeps an earlier message's buffers.
	w.route.Targets = slices.Grow(targets, 1)[:len(targets)+1]
	t := &w.route.Targets[len(targets)]
	*t = Target{id, w.session.core.shards.Link(shard.ID(id)), t.Refs[:0], t.Queues[:0]}
	return t
}

// asksForDelay reports whether x-delay is above zero. Clients send it as an
// integer, a float or a string.
func asksForDelay(p *amqp.Properties) bool {
	delay, _ := p.Headers().Get("x-delay")
	if n, isInt := delay.Int(); isInt {
		return n > 0
	}
	if delay.Kind() == amqp.KindString {
		n, err := strconv.ParseInt(borrow(delay.Data()), 10, 64)
		return err == nil && n > 0
	}
	f, _ := delay.Float()
	return f >= 1
}

// distinct is a list without repeats that is quick both when short and when long.
type distinct[T comparable] struct {
	list  []T
	index map[T]struct{} // Of all of list, once that is longer than shortList.
}

const shortList = 16

func (d *distinct[T]) reset() {
	if len(d.list) > shortList {
		clear(d.index)
	}
	d.list = d.list[:0]
}

// add reports whether item is new.
func (d *distinct[T]) add(item T) bool {
	if len(d.list) <= shortList {
		if slices.Contains(d.list, item) {
			return false
		}
	} else if _, known := d.index[item]; known {
		return false
	}
	if d.list = append(d.list, item); len(d.list) > shortList {
		if d.index == nil {
			d.index = map[T]struct{}{}
		}
		for _, item := range d.list[len(d.index):] {
			d.index[item] = struct{}{}
		}
	}
	return true
}
