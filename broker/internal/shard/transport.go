package shard

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard/internal/registry"
	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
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

// Replicas is what links and other nodes ask of this node's replicas. No method may block.
type Replicas interface {
	// Submit lets write append an item with size bytes of commands to the shard's next entry.
	// It reports false if this node does not lead the shard.
	Submit(id ID, size int, write func([]byte) []byte) bool
	// Leading returns the shards that this node leads.
	Leading() []ID
	// IfLeading calls say with the term in which this node leads a shard, if it does. The call
	// is in order with Announce and Resign.
	IfLeading(id ID, say func(term uint64))
	// ShareCommits makes a leader tell its followers of each commit at once, for a while.
	ShareCommits(id ID)
	// HoldsOnlyCopy reports whether this node runs the shard's only replica.
	HoldsOnlyCopy(id ID) bool
}

// Transport carries messages between links and replicas: by a call within this node, and over
// the mesh to others. Its exported methods are for the replicas.
type Transport struct {
	manager  *Manager
	node     uint64
	name     string
	mesh     *peer.Mesh
	replicas Replicas
	names    registry.Map[uint64, string] // Of the nodes that have sent an item.
	stops    []func()
}

// Start sets the links to work and joins the mesh. It is called once, before any link is used.
func (t *Transport) Start(replicas Replicas) {
	t.replicas = replicas
	t.stops = append(t.stops, tick.Start(t.manager.tick))
	if t.mesh == nil {
		return
	}
	t.mesh.Handle(peer.ServiceShard, t.handle)
	t.stops = append(t.stops, t.mesh.Watch(func(name string, connected bool) {
		if connected {
			t.greet(name)
			return
		}
		for _, l := range t.manager.links.All() {
			l.lostLeader(name)
		}
	}))
	for _, p := range t.mesh.Peers() {
		t.greet(p.Name)
	}
}

func (t *Transport) stop() {
	for _, stop := range t.stops {
		stop()
	}
}

// Node returns this node's id.
func (t *Transport) Node() uint64 { return t.node }

// Announce makes every node's link resume with this node as its leader. A node that restarted
// thereby ends its old epoch, whether or not it has any use for the shard.
func (t *Transport) Announce(id ID, term uint64) {
	t.broadcast(envelope{kindAnnounce, id, term})
	t.manager.Link(id).sawLeader(t.name, term, true)
}

// Resign tells every node's link that this node no longer leads.
func (t *Transport) Resign(id ID) {
	t.broadcast(envelope{kind: kindResign, shard: id})
	t.manager.Link(id).lostLeader(t.name)
}

// GiveUp makes this node's link fail what is pending, since no other leader can come.
func (t *Transport) GiveUp(id ID) { t.manager.Link(id).giveUp() }

// Report sends a report on its way, and returns false if it was dropped unnoticed. It keeps no
// reference to the bytes. A node that has sent this one nothing yet is about to resume.
func (t *Transport) Report(id ID, node uint64, report []byte) bool {
	if node == t.node {
		t.manager.Link(id).reports.receive(report)
		return true
	}
	name, known := t.names.All()[node]
	return !known || t.send(name, envelope{kind: kindReport, shard: id}, report)
}

// AskForCommits asks a shard's leader, if that is another node, to call Replicas.ShareCommits.
func (t *Transport) AskForCommits(leader string, id ID) {
	if leader != "" && leader != t.name {
		t.send(leader, envelope{kind: kindFollow, shard: id}, nil)
	}
}

// Hears reports whether a node is connected and has spoken lately.
func (t *Transport) Hears(node uint64) bool {
	if node == t.node {
		return true
	}
	name, known := t.names.All()[node]
	if !known {
		return false
	}
	p := t.mesh.Peer(name)
	return p.Connected && time.Since(p.LastHeard) < hearingTime
}

// send reports false if the message was dropped although the peer is connected.
func (t *Transport) send(to string, e envelope, payload []byte) bool {
	if t.mesh == nil {
		return true
	}
	head := append(codec.AppendUint(make([]byte, 0, 24), envelopeVersion), e.kind)
	head = codec.AppendUints(head, uint64(e.shard), e.number)
	err := t.mesh.Send(to, peer.Data, peer.ServiceShard, head, payload)
	return err == nil || errors.Is(err, peer.ErrUnreachable)
}

func (t *Transport) broadcast(e envelope) {
	if t.mesh == nil {
		return
	}
	for _, p := range t.mesh.Peers() {
		t.send(p.Name, e, nil)
	}
}

func (t *Transport) greet(name string) {
	t.send(name, envelope{kind: kindHello}, nil)
	t.announceAllTo(name)
}

func (t *Transport) announceAllTo(name string) {
	for _, id := range t.replicas.Leading() {
		t.sayIfLeading(name, kindAnnounce, id)
	}
}

func (t *Transport) sayIfLeading(to string, kind byte, id ID) {
	t.replicas.IfLeading(id, func(term uint64) { t.send(to, envelope{kind, id, term}, nil) })
}

func (t *Transport) askWhoLeads(id ID) {
	for _, name := range t.manager.options.Members(id) {
		if name != t.name {
			t.send(name, envelope{kind: kindAsk, shard: id}, nil)
		}
	}
}

func (t *Transport) handle(from string, message []byte) {
	in := codec.NewReader(message)
	in.Version("a message about a shard", envelopeVersion)
	e, payload := envelope{in.Byte(), ID(in.Uint()), in.Uint()}, in.Rest()
	if err := in.Err(); err != nil {
		t.manager.options.Log.Error("ignoring a peer's message", "peer", from, "error", err)
		return
	}
	switch e.kind {
	case kindReport:
		t.manager.Link(e.shard).reports.receive(payload)
	case kindAnnounce, kindAnswer:
		t.manager.Link(e.shard).sawLeader(from, e.number, e.kind == kindAnnounce)
	case kindResign:
		t.manager.Link(e.shard).lostLeader(from)
	case kindHello:
		t.announceAllTo(from)
	case kindItem:
		t.handleItem(from, e, payload)
	case kindAsk:
		t.sayIfLeading(from, kindAnswer, e.shard)
	case kindFollow:
		t.replicas.ShareCommits(e.shard)
	}
}

func (t *Transport) handleItem(from string, e envelope, item []byte) {
	if t.names.All()[e.number] != from {
		t.names.Put(e.number, from)
	}
	if !t.replicas.Submit(e.shard, len(item), func(b []byte) []byte { return append(b, item...) }) {
		// If this crosses an announcement, the link asks again at its next tick.
		t.send(from, envelope{kind: kindResign, shard: e.shard}, nil)
	}
}
