package core

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// A node learns where stream clients can reach another by asking it, so one that is
// gone or frozen is never recommended.
//
//	request:  | version | TLS |
//	response: | version | host | port | { shard that it leads }... |
const (
	directoryService = peer.ServiceUser + 5
	directoryVersion = 1
	directoryTimeout = 500 * time.Millisecond
)

// Endpoint is where clients dial a node. A port of 0 means that it takes none.
type Endpoint struct {
	Host string
	Port int
}

// StreamLocations tells a client which nodes to use for some streams.
type StreamLocations struct {
	Nodes []Endpoint
	// Streams gives indexes into Nodes for each stream that exists, beginning with
	// the best node for publishers. A stream that cannot work at present has none.
	Streams map[string][]int
}

// presence is a node's answer.
type presence struct {
	Endpoint
	leads []shard.ID
}

// PeerHost returns the host by which other nodes reach this one, unless it is on its own.
func (c *Core) PeerHost() (host string, clustered bool) {
	self, _ := c.State().Layout.Node(c.cluster.Self())
	if c.mesh == nil || self == nil {
		return "", false
	}
	host, _, _ = net.SplitHostPort(self.Address)
	return host, true
}

// AdvertiseStreams begins to tell other nodes where stream clients can dial this one.
// While the node is isolated, or endpoint gives no host, it says that it takes none.
func (c *Core) AdvertiseStreams(endpoint func(secure bool) Endpoint) {
	if c.mesh == nil {
		return
	}
	c.mesh.HandleCall(directoryService, func(_ context.Context, _ string, question []byte) ([]byte, error) {
		in := codec.NewReader(question)
		in.Version("a question about stream listeners", directoryVersion)
		e := endpoint(in.Bool())
		if e.Host == "" || c.cluster.Outage() != "" {
			e = Endpoint{}
		}
		answer := codec.AppendUint(codec.AppendBytes(codec.AppendUint(nil, directoryVersion), e.Host), uint64(e.Port))
		for _, id := range c.replicas.Leading() {
			answer = codec.AppendUint(answer, uint64(id))
		}
		return answer, in.Err()
	})
}

func (c *Core) askPresence(ctx context.Context, node string, secure bool) (p presence, err error) {
	answer, err := c.mesh.Call(ctx, node, peer.Calls, directoryService, codec.AppendBool(codec.AppendUint(nil, directoryVersion), secure))
	if err != nil {
		return p, err
	}
	in := codec.NewReader(answer)
	in.Version("an answer about stream listeners", directoryVersion)
	for p.Endpoint = (Endpoint{in.Text(), int(in.Uint())}); in.Len() > 0; {
		p.leads = append(p.leads, shard.ID(in.Uint()))
	}
	return p, in.Err()
}

// LocateStreams recommends nodes to a client that reaches this one at here, with TLS
// if secure. It checks no permission.
func (s *Session) LocateStreams(ctx context.Context, names []string, here Endpoint, secure bool) StreamLocations {
	state, self := s.core.State(), s.core.cluster.Self()
	homes, members := map[string]*topology.Shard{}, map[topology.NodeID]bool{}
	if vhost := state.VHost(s.vhost); vhost != nil {
		for _, name := range names {
			if q := vhost.Queue(name); q != nil && q.Type == topology.Stream {
				if home, ok := state.Layout.Shard(q.Shard); ok {
					homes[name] = home
					for _, id := range home.Nodes() {
						members[id] = true
					}
				}
			}
		}
	}
	present := s.core.survey(ctx, state.Layout, members, secure)
	present[self] = presence{here, s.core.replicas.Leading()}

	found, index := StreamLocations{Streams: map[string][]int{}}, map[topology.NodeID]int{}
	for _, id := range slices.Sorted(maps.Keys(present)) {
		if e := present[id].Endpoint; e.Port != 0 {
			index[id], found.Nodes = len(found.Nodes), append(found.Nodes, e)
		}
	}
	for name, home := range homes {
		var nodes []int
		for _, id := range recommend(home, present, self) {
			nodes = append(nodes, index[id])
		}
		found.Streams[name] = nodes
	}
	return found
}

// survey returns the answers that the wanted nodes, other than this one, give in time.
func (c *Core) survey(ctx context.Context, layout topology.Layout, wanted map[topology.NodeID]bool, secure bool) map[topology.NodeID]presence {
	ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
	defer cancel()
	present := map[topology.NodeID]presence{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, node := range layout.Nodes() {
		if !wanted[node.ID] || node.Down || node.ID == c.cluster.Self() || c.mesh == nil {
			continue
		}
		asking.Go(func() {
			if p, err := c.askPresence(ctx, node.Name, secure); err == nil {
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
	led := false
	for _, id := range s.Nodes() {
		p := present[id]
		leads := slices.Contains(p.leads, shard.ID(s.ID))
		if led = led || leads; p.Port != 0 && (leads || !led && id == s.Preferred) {
			nodes = slices.Insert(nodes, 0, id)
		} else if p.Port != 0 {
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
