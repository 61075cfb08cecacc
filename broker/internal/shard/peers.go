package shard

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue"
)

// All that nodes say about shards travels one way, in order, on one connection:
//
//	version | kind u8 | shard | number | payload
//
// A message may be lost when a connection breaks. Both sides then greet each other
// again, which makes every link between them resume.
const envelopeVersion = 1

// The kinds of message. The numbers are on the wire: only add to them.
const (
	kindItem     = iota + 1 // To a leader: the number is the sender's id, the payload an item.
	kindReport              // From a leader: the payload is a report.
	kindAnnounce            // "I lead in the numbered term, and you must resume."
	kindAnswer              // "I lead in the numbered term."
	kindResign              // "I do not lead."
	kindAsk                 // "Answer if you lead."
	kindHello               // "Announce every shard that you lead."
	kindFollow              // "Tell followers of each commit at once, for a while."
)

// hearingTime is the silence after which a connected peer counts as unheard.
const hearingTime = time.Second

type envelope struct {
	kind   byte
	shard  ID
	number uint64
}

// send reports false if the message was dropped although the peer is connected.
func (m *Manager) send(to string, e envelope, payload []byte) bool {
	if m.mesh == nil {
		return true
	}
	head := append(codec.AppendUint(make([]byte, 0, 24), envelopeVersion), e.kind)
	head = codec.AppendUint(codec.AppendUint(head, uint64(e.shard)), e.number)
	err := m.mesh.Send(to, peer.Data, peer.ServiceShard, head, payload)
	return err == nil || errors.Is(err, peer.ErrUnreachable)
}

func (m *Manager) broadcast(e envelope) {
	if m.mesh == nil {
		return
	}
	for _, p := range m.mesh.Peers() {
		m.send(p.Name, e, nil)
	}
}

func (m *Manager) joinMesh() {
	m.mesh.Handle(peer.ServiceShard, m.handle)
	m.stopWatching = m.mesh.Watch(func(name string, connected bool) {
		if connected {
			m.greet(name)
			return
		}
		for _, l := range m.links.all() {
			l.lostLeader(name)
		}
	})
	for _, p := range m.mesh.Peers() {
		m.greet(p.Name)
	}
}

func (m *Manager) greet(name string) {
	m.send(name, envelope{kind: kindHello}, nil)
	m.announceAllTo(name)
}

func (m *Manager) announceAllTo(name string) {
	for _, r := range m.replicas.all() {
		r.ifLeading(func(term uint64) { m.send(name, envelope{kindAnnounce, r.id, term}, nil) })
	}
}

// announce makes every node resume its session. A node that restarted thereby ends
// its old one, whether or not it has any use for the shard.
func (m *Manager) announce(id ID, term uint64) {
	m.broadcast(envelope{kindAnnounce, id, term})
	m.Link(id).sawLeader(m.name, term, true)
}

func (m *Manager) resign(id ID) {
	m.broadcast(envelope{kind: kindResign, shard: id})
	m.Link(id).lostLeader(m.name)
}

func (m *Manager) askWhoLeads(id ID, members []string) {
	for _, name := range members {
		if name != m.name {
			m.send(name, envelope{kind: kindAsk, shard: id}, nil)
		}
	}
}

// report sends a report on its way, and returns false if it was dropped unnoticed.
// A node that has sent this one nothing yet is about to resume.
func (m *Manager) report(id ID, out queue.Outgoing) bool {
	if out.Node == m.node {
		m.Link(id).receive(out.Data)
		return true
	}
	name, known := m.names.all()[out.Node]
	return !known || m.send(name, envelope{kind: kindReport, shard: id}, out.Data)
}

func (m *Manager) hears(node uint64) bool {
	if node == m.node {
		return true
	}
	name, known := m.names.all()[node]
	if !known {
		return false
	}
	p := m.mesh.Peer(name)
	return p.Connected && time.Since(p.LastHeard) < hearingTime
}

func (m *Manager) handle(from string, message []byte) {
	in := codec.NewReader(message)
	in.Version("a message about a shard", envelopeVersion)
	e, payload := envelope{in.Byte(), ID(in.Uint()), in.Uint()}, in.Rest()
	if err := in.Err(); err != nil {
		m.log.Error("ignoring a peer's message", "peer", from, "error", err)
		return
	}
	switch e.kind {
	case kindReport:
		m.Link(e.shard).receive(payload)
	case kindAnnounce, kindAnswer:
		m.Link(e.shard).sawLeader(from, e.number, e.kind == kindAnnounce)
	case kindResign:
		m.Link(e.shard).lostLeader(from)
	case kindHello:
		m.announceAllTo(from)
	case kindItem:
		m.handleItem(from, e, payload)
	case kindAsk, kindFollow:
		if r := m.Replica(e.shard); r != nil {
			r.ifLeading(func(term uint64) { r.answer(from, e.kind, term) })
		}
	}
}

func (m *Manager) handleItem(from string, e envelope, item []byte) {
	if m.names.all()[e.number] != from {
		m.names.put(e.number, from)
	}
	r := m.Replica(e.shard)
	if r == nil || !r.inbox.add(len(item), func(b []byte) []byte { return append(b, item...) }) {
		// If this crosses an announcement, the link asks again at its next tick.
		m.send(from, envelope{kind: kindResign, shard: e.shard}, nil)
	}
}

func (r *Replica) answer(to string, kind byte, term uint64) {
	if kind == kindAsk {
		r.manager.send(to, envelope{kindAnswer, r.id, term}, nil)
	} else if group := r.Group(); group != nil && r.followed.Swap(int32(followTicks)) <= 0 {
		group.AnnounceCommit()
	}
}
