package core

import (
	"bytes"
	"unsafe"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// maxRememberedExchanges bounds a Router's memory of the write permissions it has checked.
const maxRememberedExchanges = 256

// Route is where one message goes. It is valid until the Router's next call.
type Route struct {
	// Targets holds each queue once, grouped by shard.
	Targets []Target
	// Queues counts them. With none, and no Replies, the message is unroutable.
	Queues int
	// Replies are the direct reply-to addresses among the default exchange's keys.
	Replies []string
	// HasBCC says that the message has a BCC header, which must be removed.
	HasBCC bool
	// KeysDecided says, for RouteKeys, that no property of the message could have mattered.
	KeysDecided bool
}

// Target is the queues of one shard that a message goes to.
type Target struct {
	Shard  topology.ShardID
	Link   *shard.Link
	Refs   []shard.Queue
	Queues []*topology.Queue
}

// Router routes the messages of one channel. Once its buffers have grown it does
// not allocate, and a message like the last one costs a few comparisons.
type Router struct {
	walk

	// writable holds the exchanges that view.permission is known to allow.
	writable map[string]struct{}
	// source is the exchange of the last publish, if the checks on it still hold.
	source *topology.Exchange
	topic  auth.Permission
	// With reusable, route is right for any message to source with this key alone.
	key      []byte
	reusable bool
	keys     []string
}

// NewRouter returns a Router that publishes as the session's user.
func (s *Session) NewRouter() *Router {
	r := new(Router)
	r.session = s
	return r
}

// borrow views bytes as a string, which must not outlive the call that lent them.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Route checks that the user may publish a message, and routes it.
func (r *Router) Route(exchange, key []byte, p *amqp.Properties) (*Route, error) {
	if err := r.follow(r.session.core.State()); err != nil {
		return nil, err
	}
	if r.source == nil || r.source.Name != string(exchange) {
		if err := r.enter(borrow(exchange)); err != nil {
			return nil, err
		}
	}
	headers := p.Headers()
	mayHaveCopies := mentionsCopies(headers)
	if r.reusable && !mayHaveCopies && bytes.Equal(key, r.key) {
		return &r.route, nil
	}
	r.reusable = false
	r.key = append(r.key[:0], key...)
	r.keys = append(r.keys[:0], borrow(r.key))
	hasBCC := false
	if mayHaveCopies {
		var err error
		if r.keys, hasBCC, err = appendCopyKeys(r.keys, headers); err != nil {
			return nil, err
		}
		defer clear(r.keys) // They would keep the message's buffer alive.
	}
	for i := 0; r.topic != nil && i < len(r.keys); i++ {
		if err := r.checkTopic(r.topic, r.source.Name, Write, r.keys[i]); err != nil {
			return nil, err
		}
	}
	keysDecided := r.run(r.source, r.keys, p, false)
	r.route.HasBCC, r.reusable = hasBCC, keysDecided && !mayHaveCopies
	return &r.route, nil
}

// RouteKeys routes a message of the broker's own by exactly these keys, and by the
// given topology, so that a run of messages can be routed alike. It checks
// no permission and enters internal exchanges. With due, the message has done its
// waiting, and delayed exchanges pass it on.
func (r *Router) RouteKeys(state *topology.State, exchange string, keys []string, p *amqp.Properties, due bool) (*Route, error) {
	if err := r.follow(state); err != nil {
		return nil, err
	}
	x := r.host.Exchange(exchange)
	if x == nil {
		return nil, topology.NoExchange(r.host.Name, exchange)
	}
	r.reusable = false
	keysDecided := r.run(x, keys, p, due)
	r.route.KeysDecided = keysDecided
	return &r.route, nil
}

func (r *Router) follow(state *topology.State) error {
	if state == r.state {
		return nil
	}
	v, err := r.session.viewOf(state)
	if err != nil {
		return err
	}
	if v.permission != r.permission {
		clear(r.writable)
	}
	r.view, r.source = v, nil
	return nil
}

// enter makes an exchange the source, if the user may publish to it.
func (r *Router) enter(name string) error {
	r.source, r.reusable = nil, false
	_, known := r.writable[name]
	if !known {
		if err := r.checkExchange(name, Write); err != nil {
			return err
		}
	}
	x := r.host.Exchange(name)
	if x == nil {
		return topology.NoExchange(r.host.Name, name)
	}
	if x.Internal {
		return refusal.Errorf(refusal.Forbidden, "cannot publish to internal %s", x)
	}
	if !known {
		if r.writable == nil || len(r.writable) >= maxRememberedExchanges {
			r.writable = map[string]struct{}{}
		}
		r.writable[x.Name] = struct{}{}
	}
	r.source, r.topic = x, r.topicPermission(x)
	return nil
}

// mentionsCopies reports whether the headers may hold CC or BCC. Searching their
// bytes is far quicker than parsing them, and a false alarm costs only the parse.
func mentionsCopies(headers amqp.RawTable) bool {
	return len(headers) > 0 && bytes.Contains(headers, []byte("CC"))
}

// appendCopyKeys appends the keys of the CC and BCC headers, which it borrows.
func appendCopyKeys(keys []string, headers amqp.RawTable) (all []string, hasBCC bool, err error) {
	for _, name := range [...]string{"CC", "BCC"} {
		list, present := headers.Get(name)
		if !present {
			continue
		}
		if list.Kind() != amqp.KindArray {
			return keys, false, refusal.Errorf(refusal.Invalid, "invalid message: {unacceptable_type_in_header,%q,%s}", name, list.Kind())
		}
		hasBCC = name == "BCC"
		for item := range list.Items() {
			if item.Kind() == amqp.KindString {
				keys = append(keys, borrow(item.Data()))
			}
		}
	}
	return keys, hasBCC, nil
}
