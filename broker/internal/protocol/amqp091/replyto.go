package amqp091

import (
	"context"
	"encoding/base64"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue"
)

// A direct reply passes through no queue. Its address names the node to go to:
//
//	amq.rabbitmq.reply-to.<node name, base64>.<random>
//
// Between nodes, a reply and the question whether an address is in use are:
//
//	version | vhost | address | message (only in a reply)
const (
	replyQueue   = "amq.rabbitmq.reply-to"
	replyPrefix  = replyQueue + "."
	replyVersion = 1

	// maxWaitingDirect bounds the replies that a requester has not read. Later ones are dropped.
	maxWaitingDirect  = 32 << 20
	replyProbeTimeout = 5 * time.Second
)

// replyConsumer is a channel's subscription to its direct replies.
type replyConsumer struct {
	channel      *channel
	tag, address string
	dropping     bool // Guarded by the connection's lock.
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
	if r := t.consumers[address]; r != nil && r.channel.conn.client.vhost == vhost && !r.channel.closed.Load() {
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

// send delivers a reply at most once: if its requester is gone, it is dropped.
func (t *replyTable) send(vhost, address string, m *queue.Message) {
	if node, ok := t.otherNode(address); ok {
		if err := t.mesh.Send(node, peer.Data, peer.ServiceReplyTo, m.Append(envelope(vhost, address), feature.First)); err != nil {
			t.log.Debug("dropped a direct reply", "node", node, "error", err)
		}
	} else if r := t.find(vhost, address); r != nil {
		r.deliver(m)
	}
}

func (t *replyTable) receive(from string, b []byte) {
	var m queue.Message
	r, encoded, err := t.openEnvelope(b)
	if err == nil {
		err = m.Decode(encoded)
	}
	if err != nil {
		t.log.Warn("dropped a direct reply", "node", from, "error", err)
	} else if r != nil {
		r.deliver(&m)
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

func (r *replyConsumer) deliver(m *queue.Message) {
	ch, c := r.channel, r.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.closed.Load() || ch.replyTo != r {
		return
	}
	wasDropping := r.dropping
	if r.dropping = c.out.direct > maxWaitingDirect; r.dropping {
		if !wasDropping {
			go c.server.log.Warn("dropping direct replies for a client that does not read them", "connection", c.name, "channel", ch.number)
		}
		return
	}
	b := c.out.buffer()
	before := len(*b)
	ch.lastTag++
	*b = amqp.AppendDeliver(*b, ch.number, r.tag, ch.lastTag, false, m.Exchange, m.RoutingKey)
	*b = amqp.AppendContent(*b, ch.number, m.Properties, m.Body, c.client.frameMax)
	c.out.direct += len(*b) - before
	ch.tally.kinds[queue.Classic].DeliveredNoAck++
	c.out.wake()
}

func (ch *channel) consumeReplies(m *amqp.BasicConsume) error {
	if ch.replyTo != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer already set")
	}
	if !m.NoAck {
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.replyTo = &replyConsumer{channel: ch, tag: m.ConsumerTag, address: c.server.replies.prefix + randomName()}
	c.server.replies.add(ch.replyTo)
	if !m.NoWait {
		ch.sendLocked(&amqp.BasicConsumeOK{ConsumerTag: m.ConsumerTag})
	}
	return nil
}

func (ch *channel) cancelReplies() {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.conn.server.replies.remove(ch.replyTo)
	ch.replyTo = nil
}

// addressReply points a request's reply_to at this channel.
func (ch *channel) addressReply(p *amqp.Properties) error {
	if ch.replyTo == nil {
		return amqp.Errorf(amqp.PreconditionFailed, "fast reply consumer does not exist")
	}
	return p.Index(p.AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: amqp.ReplyTo, Text: ch.replyTo.address}}}))
}
