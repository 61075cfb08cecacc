package stream

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/streamwire"
)

// noBroker stands for the leader of a stream that has none.
const noBroker = 0xffff

// advertised returns where clients should dial this node. Parts that are zero
// depend on the connection.
func (s *Server) advertised(secure bool) (e core.Endpoint) {
	i := slices.IndexFunc(s.listeners, func(l settings.Listener) bool { return l.Secure == secure })
	if i < 0 {
		return e
	}
	given := s.Settings.StreamAdvertised
	if e.Host, e.Port = given.Host, given.Port; secure {
		e.Port = given.TLSPort
	}
	peerHost, clustered := s.Core.PeerHost()
	if !clustered {
		return e
	}
	// Clients check that a node calls itself what the others call it.
	bound := endpointOf(s.listeners[i].Addr())
	return core.Endpoint{Host: cmp.Or(e.Host, dialable(bound.Host), dialable(peerHost)), Port: cmp.Or(e.Port, bound.Port)}
}

// advertisedToPeers keeps other nodes from recommending one that is shutting down.
func (s *Server) advertisedToPeers(secure bool) core.Endpoint {
	if s.Acceptor.Life().Err() != nil {
		return core.Endpoint{}
	}
	return s.advertised(secure)
}

func endpointOf(socket net.Addr) core.Endpoint {
	a, _ := netip.ParseAddrPort(socket.String()) // It is a TCP socket's.
	return core.Endpoint{Host: a.Addr().Unmap().String(), Port: int(a.Port())}
}

func dialable(host string) string {
	if net.ParseIP(host).IsUnspecified() {
		return ""
	}
	return host
}

func (c *conn) advertised() core.Endpoint {
	e, local := c.server.advertised(c.TLS != nil), endpointOf(c.Conn.LocalAddr())
	return core.Endpoint{Host: cmp.Or(e.Host, local.Host), Port: cmp.Or(e.Port, local.Port)}
}

func (c *conn) metadata(r *request) error {
	names := r.Texts()
	if r.Short {
		return r.err()
	}
	found := c.session.LocateStreams(c.ctx, names, c.advertised(), c.TLS != nil)
	f := streamwire.NewFrame(streamwire.KeyMetadata | streamwire.ResponseBit).U32(r.correlation).Count(len(found.Nodes))
	for i, node := range found.Nodes {
		f = f.U16(uint16(i)).Text(node.Host).Count(node.Port)
	}
	f = f.Count(len(names))
	for _, name := range names {
		switch nodes, exists := found.Streams[name]; {
		case !exists:
			f = f.Text(name).Code(streamwire.CodeNoStream).U16(noBroker).Count(0)
		case len(nodes) == 0:
			f = f.Text(name).Code(streamwire.CodeStreamUnavailable).U16(noBroker).Count(0)
		default:
			f = f.Text(name).Code(streamwire.CodeOK).U16(uint16(nodes[0])).Count(len(nodes) - 1)
			for _, i := range nodes[1:] {
				f = f.U16(uint16(i))
			}
		}
	}
	c.send(f)
	return nil
}
