package peer

import (
	"bytes"
	"context"
)

// handlers is what a node has registered for one service.
type handlers struct {
	message func(from string, msg []byte)
	call    func(ctx context.Context, from string, request []byte) ([]byte, error)
	ordered func(from string, request []byte, answer func([]byte, error))
}

func (m *Mesh) handlersOf(s Service) handlers {
	if h := m.handlers[s].Load(); h != nil {
		return *h
	}
	return handlers{}
}

func (m *Mesh) register(s Service, change func(*handlers)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.handlersOf(s)
	change(&h)
	m.handlers[s].Store(&h)
}

// Handle receives a service's one-way messages. The handler runs on the
// connection's reader, in order, so it must not block. It may keep msg.
func (m *Mesh) Handle(s Service, handle func(from string, msg []byte)) {
	m.register(s, func(h *handlers) { h.message = handle })
}

// HandleCall answers a service's calls, each on its own goroutine. The context
// ends with the connection.
func (m *Mesh) HandleCall(s Service, handle func(ctx context.Context, from string, request []byte) ([]byte, error)) {
	m.register(s, func(h *handlers) { h.call = handle })
}

// HandleOrdered receives a service's calls from other nodes as Handle receives
// messages. It must call answer once, then or later, from any goroutine.
func (m *Mesh) HandleOrdered(s Service, handle func(from string, request []byte, answer func([]byte, error))) {
	m.register(s, func(h *handlers) { h.ordered = handle })
}

// Send queues a copy of the concatenated parts as a one-way message. It never blocks.
func (m *Mesh) Send(to string, class Class, s Service, parts ...[]byte) error {
	c, err := m.connTo(to, class)
	if err == nil {
		_, err = c.send(frame{kind: kindMessage, service: s}, ordinary, nil, parts...)
	}
	return err
}

// Call sends the concatenated parts and waits for the answer. A call to this
// node's own name runs its HandleCall handler directly.
func (m *Mesh) Call(ctx context.Context, to string, class Class, s Service, parts ...[]byte) ([]byte, error) {
	if to == m.options.Name {
		if handle := m.handlersOf(s).call; handle != nil {
			return handle(ctx, to, bytes.Join(parts, nil))
		}
		return nil, ErrNoService
	}
	c, err := m.connTo(to, class)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, s, parts...)
}

// Start begins a call without waiting and without copying large parts, which
// must never change afterwards. Unless it fails, answered is called once, on the
// connection's reader, and must not block.
func (m *Mesh) Start(to string, class Class, s Service, answered func([]byte, error), parts ...[]byte) error {
	c, err := m.connTo(to, class)
	if err == nil {
		_, err = c.send(frame{kind: kindCall, service: s}, shared|urgent, answered, parts...)
	}
	return err
}

func (m *Mesh) connTo(name string, class Class) (*conn, error) {
	if l := m.link(name); l != nil {
		if conns := l.conns.Load(); conns != nil {
			return conns[class], nil
		}
	}
	return nil, ErrUnreachable
}
