package core

import (
	"context"
	"encoding/base64"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// A direct reply passes through no queue. Its address names the node to go to:
//
//	amq.rabbitmq.reply-to.<node name, base64>.<random>
//
// Between nodes, a reply and the question whether an address is in use are:
//
//	version | vhost | address | message (only in a reply)
const (
	replyPrefix       = "amq.rabbitmq.reply-to."
	replyVersion      = 1
	replyProbeTimeout = 5 * time.Second
)

// IsReplyAddress reports whether a name is that of a direct reply's destination.
func IsReplyAddress(name string) bool { return strings.HasPrefix(name, replyPrefix) }

// replyConsumer is a subscription to direct replies.
type replyConsumer struct {
	subscriber *Subscriber
	address    string
	sink       ReplySink
}

// replyTable finds the consumers of this node's addresses. Nothing is called under its lock.
type replyTable struct {
	mesh   *peer.Mesh
	log    *slog.Logger
	prefix string // Of this node's addresses.

	mu        sync.RWMutex
	consumers map[string]*replyConsumer
}

func newReplyTable(mesh *peer.Mesh, log *slog.Logger) *replyTable {
	t := &replyTable{mesh: mesh, log: log, consumers: map[string]*replyConsumer{}}
	node := "local"
	if mesh != nil {
		node = mesh.Name()
	}
	t.prefix = replyPrefix + base64.RawURLEncoding.EncodeToString([]byte(node)) + "."
	if mesh != nil {
		mesh.Handle(peer.ServiceReplyTo, t.receive)
		mesh.HandleCall(peer.ServiceReplyTo, t.answerProbe)
	}
	return t
}

func (t *replyTable) add(r *replyConsumer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.consumers[r.address] = r
}

func (t *replyTable) remove(r *replyConsumer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.consumers, r.address)
}

func (t *replyTable) find(vhost, address string) *replyConsumer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if r := t.consumers[address]; r != nil && r.subscriber.session.vhost == vhost {
		return r
	}
	return nil
}

// otherNode returns the node that an address belongs to, unless it is this one.
func (t *replyTable) otherNode(address string) (string, bool) {
	if t.mesh == nil || strings.HasPrefix(address, t.prefix) {
		return "", false
	}
	encoded, _, _ := strings.Cut(strings.TrimPrefix(address, replyPrefix), ".")
	node, err := base64.RawURLEncoding.DecodeString(encoded)
	return string(node), err == nil
}

func envelope(vhost, address string) []byte {
	return codec.AppendBytes(codec.AppendBytes(codec.AppendUint(nil, replyVersion), vhost), address)
}

func (t *replyTable) openEnvelope(b []byte) (r *replyConsumer, rest []byte, err error) {
	in := codec.NewReader(b)
	in.Version("a direct reply", replyVersion)
	vhost, address := in.Text(), in.Text()
	return t.find(vhost, address), in.Rest(), in.Err()
}

// send delivers a reply at most once: if its requester is gone, it is dropped. It returns the
// requester's sink if that is on this node, and has yet to be flushed.
func (t *replyTable) send(vhost, address string, m *message.Message) ReplySink {
	if node, ok := t.otherNode(address); ok {
		if err := t.mesh.Send(node, peer.Data, peer.ServiceReplyTo, m.Append(envelope(vhost, address), feature.First)); err != nil {
			t.log.Debug("dropped a direct reply", "node", node, "error", err)
		}
	} else if r := t.find(vhost, address); r != nil {
		r.deliver(m)
		return r.sink
	}
	return nil
}

func (t *replyTable) receive(from string, b []byte) {
	var m message.Message
	r, encoded, err := t.openEnvelope(b)
	if err == nil {
		err = m.Decode(encoded)
	}
	if err != nil {
		t.log.Warn("dropped a direct reply", "node", from, "error", err)
	} else if r != nil {
		r.deliver(&m)
		r.sink.Flush()
	}
}

func (t *replyTable) exists(ctx context.Context, vhost, address string) bool {
	node, ok := t.otherNode(address)
	if !ok {
		return t.find(vhost, address) != nil
	}
	ctx, cancel := context.WithTimeout(ctx, replyProbeTimeout)
	defer cancel()
	answer, err := t.mesh.Call(ctx, node, peer.Calls, peer.ServiceReplyTo, envelope(vhost, address))
	in := codec.NewReader(answer)
	return err == nil && in.Bool()
}

func (t *replyTable) answerProbe(_ context.Context, _ string, request []byte) ([]byte, error) {
	r, _, err := t.openEnvelope(request)
	return codec.AppendBool(nil, r != nil), err
}

func (r *replyConsumer) deliver(m *message.Message) {
	s := r.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replies == r && r.sink.Deliver(s.lastTag+1, m) {
		s.lastTag++
		s.counts[wire.Classic].DeliveredNoAck++
	}
}

// ReplySink is a protocol's end of a subscription to direct replies. Its methods must not block.
type ReplySink interface {
	// Deliver copies a reply for the client, or reports that it has dropped it. It must not call the core.
	Deliver(tag uint64, m *message.Message) (taken bool)
	// Flush follows each burst of replies, with no lock held.
	Flush()
}

// ConsumeReplies returns a new address whose replies go to the sink, in place of any earlier one.
func (s *Subscriber) ConsumeReplies(sink ReplySink) (address string) {
	table := s.session.core.replies
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelReplies()
	r := &replyConsumer{subscriber: s, address: table.prefix + RandomName(), sink: sink}
	if !s.closed {
		s.replies = r
		table.add(r)
	}
	return r.address
}

// CancelReplies gives up the subscriber's address.
func (s *Subscriber) CancelReplies() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelReplies()
}

func (s *Subscriber) cancelReplies() {
	if s.replies != nil {
		s.session.core.replies.remove(s.replies)
		s.replies = nil
	}
}

// AwaitsReplies reports whether a client of any node is listening on a reply address.
func (s *Session) AwaitsReplies(ctx context.Context, address string) bool {
	return s.core.replies.exists(ctx, s.vhost, address)
}

// Reply sends a message to the Replies of its route.
func (c *Core) Reply(vhost string, addresses []string, m *message.Message) {
	for _, address := range addresses {
		if sink := c.replies.send(vhost, address, m); sink != nil {
			sink.Flush()
		}
	}
}
