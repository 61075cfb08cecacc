package stream

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/streamwire"
)

// A node learns where clients can reach another by asking it, so one that is gone
// or frozen is never recommended. A port of 0 means that it takes no such clients.
//
//	request:  | version | TLS |
//	response: | version | host | port | { shard that it leads }... |
const (
	directoryService = peer.ServiceUser + 5
	directoryVersion = 1
	directoryTimeout = 500 * time.Millisecond

	noBroker = 0xffff
)

type address struct {
	host string
	port int
}

// presence is a node's answer.
type presence struct {
	address
	leads []shard.ID
}

// advertised returns where clients should dial this node. Parts that are zero
// depend on the connection.
func (s *Server) advertised(secure bool) (a address) {
	i := slices.IndexFunc(s.listeners, func(l settings.Listener) bool { return l.Secure == secure })
	if i < 0 {
		return a
	}
	given := s.Settings.StreamAdvertised
	if a = (address{given.Host, given.Port}); secure {
		a.port = given.TLSPort
	}
	self, _ := s.Cluster.State().Layout.Node(s.Cluster.Self())
	if s.Cluster.Mesh() == nil || self == nil {
		return a
	}
	// Clients check that a node calls itself what the others call it.
	bound := addressOf(s.listeners[i].Addr())
	peerHost, _, _ := net.SplitHostPort(self.Address)
	return address{cmp.Or(a.host, dialable(bound.host), dialable(peerHost)), cmp.Or(a.port, bound.port)}
}

func addressOf(socket net.Addr) address {
	a, _ := netip.ParseAddrPort(socket.String()) // It is a TCP socket's.
	return address{a.Addr().Unmap().String(), int(a.Port())}
}

func dialable(host string) string {
	if net.ParseIP(host).IsUnspecified() {
		return ""
	}
	return host
}

func (c *conn) advertised() address {
	a, local := c.server.advertised(c.secure), addressOf(c.socket.LocalAddr())
	return address{cmp.Or(a.host, local.host), cmp.Or(a.port, local.port)}
}

func (s *Server) answerDirectory(_ context.Context, _ string, question []byte) ([]byte, error) {
	in := codec.NewReader(question)
	in.Version("a question about stream listeners", directoryVersion)
	a := s.advertised(in.Bool())
	s.mu.Lock()
	if s.closed || s.Cluster.Isolated() || a.host == "" {
		a = address{}
	}
	s.mu.Unlock()
	answer := codec.AppendUint(codec.AppendBytes(codec.AppendUint(nil, directoryVersion), a.host), uint64(a.port))
	for _, id := range s.Cluster.Shards().Leading() {
		answer = codec.AppendUint(answer, uint64(id))
	}
	return answer, in.Err()
}

func (c *conn) askNode(ctx context.Context, name string) (p presence, err error) {
	answer, err := c.server.Cluster.Mesh().Call(ctx, name, peer.Calls, directoryService,
		codec.AppendBool(codec.AppendUint(nil, directoryVersion), c.secure))
	if err != nil {
		return p, err
	}
	in := codec.NewReader(answer)
	in.Version("an answer about stream listeners", directoryVersion)
	for p.address = (address{in.Text(), int(in.Uint())}); in.Len() > 0; {
		p.leads = append(p.leads, shard.ID(in.Uint()))
	}
	return p, in.Err()
}

// survey returns this node, and the members of the shards that answer in time.
func (c *conn) survey(layout topology.Layout, shards map[topology.ShardID]*topology.Shard) map[topology.NodeID]presence {
	cluster := c.server.Cluster
	ctx, cancel := context.WithTimeout(c.ctx, directoryTimeout)
	defer cancel()
	present := map[topology.NodeID]presence{cluster.Self(): {c.advertised(), cluster.Shards().Leading()}}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, node := range layout.Nodes() {
		member := slices.ContainsFunc(slices.Collect(maps.Values(shards)), func(s *topology.Shard) bool { return slices.Contains(s.Nodes(), node.ID) })
		if !member || node.Down || node.ID == cluster.Self() || cluster.Mesh() == nil {
			continue
		}
		asking.Go(func() {
			if p, err := c.askNode(ctx, node.Name); err == nil {
				mu.Lock()
				defer mu.Unlock()
				present[node.ID] = p
			}
		})
	}
	asking.Wait()
	return present
}

// recommend lists the nodes for a shard's clients, that for publishers first, or
// none if the shard cannot work. Any node serves any stream, so an election, or a
// leader that takes no clients, need not keep them waiting.
func recommend(s *topology.Shard, present map[topology.NodeID]presence, self topology.NodeID) (nodes []topology.NodeID) {
	if s == nil {
		return nil
	}
	led := false
	for _, id := range s.Nodes() {
		p := present[id]
		leads := slices.Contains(p.leads, shard.ID(s.ID))
		if led = led || leads; p.port != 0 && (leads || !led && id == s.Preferred) {
			nodes = slices.Insert(nodes, 0, id)
		} else if p.port != 0 {
			nodes = append(nodes, id)
		}
	}
	if !led && !s.MajorityOf(func(id topology.NodeID) bool { _, ok := present[id]; return ok }) {
		return nil
	} else if len(nodes) == 0 {
		return []topology.NodeID{self}
	}
	return nodes
}

func (c *conn) metadata(r *request) error {
	names := r.Texts()
	if r.Short {
		return r.err()
	}
	state := c.server.Core.State()
	homes, shards := map[string]topology.ShardID{}, map[topology.ShardID]*topology.Shard{}
	if vhost := state.VHost(c.client.vhost); vhost != nil {
		for _, name := range names {
			if q := vhost.Queue(name); q != nil && q.Type == topology.Stream {
				if home, ok := state.Layout.Shard(q.Shard); ok {
					homes[name], shards[q.Shard] = q.Shard, home
				}
			}
		}
	}
	present := c.survey(state.Layout, shards)
	brokers := slices.DeleteFunc(slices.Sorted(maps.Keys(present)), func(id topology.NodeID) bool { return present[id].port == 0 })
	f := streamwire.NewFrame(streamwire.KeyMetadata | streamwire.ResponseBit).U32(r.correlation).Count(len(brokers))
	for i, id := range brokers {
		f = f.U16(uint16(i)).Text(present[id].host).Count(present[id].port)
	}
	f = f.Count(len(names))
	for _, name := range names {
		home, exists := homes[name]
		switch nodes := recommend(shards[home], present, c.server.Cluster.Self()); {
		case !exists:
			f = f.Text(name).Code(streamwire.CodeNoStream).U16(noBroker).Count(0)
		case len(nodes) == 0:
			f = f.Text(name).Code(streamwire.CodeStreamUnavailable).U16(noBroker).Count(0)
		default:
			f = f.Text(name).Code(streamwire.CodeOK).U16(uint16(slices.Index(brokers, nodes[0]))).Count(len(nodes) - 1)
			for _, id := range nodes[1:] {
				f = f.U16(uint16(slices.Index(brokers, id)))
			}
		}
	}
	c.send(f)
	return nil
}
