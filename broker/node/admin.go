package node

import (
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/manage"
	"github.com/warrenmq/warren/internal/settings"
)

// startManagement runs before the listeners open, so that a node that starts
// short of disk takes no message. streams is nil without a stream listener.
func (n *Node) startManagement(streams manage.StreamServer) {
	n.manager = manage.Start(manage.Options{Settings: n.settings, Cluster: n.cluster, Core: n.core, Logins: n.logins, AMQP: n.amqp, Readers: n.streams, Streams: streams})
	n.stops = append(n.stops, n.manager.Close)
}

// listen opens a protocol's addresses, and shows them in the management API.
func (n *Node) listen(protocol string, addresses settings.Listeners) ([]settings.Listener, error) {
	listeners, err := n.settings.Listen(protocol, addresses)
	for _, l := range listeners {
		name := protocol
		if l.Secure {
			name += "/ssl"
		}
		n.manager.AddListener(admin.ListenerAt(name, l.Addr(), l.Secure))
	}
	return listeners, err
}

// Admin is the management plane.
func (n *Node) Admin() admin.Service { return n.manager }
