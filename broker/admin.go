package broker

import (
	"github.com/warrenmq/warren/broker/internal/manage"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/settings"
)

// startManagement runs before the listeners open, so that a node that starts
// short of disk takes no message. streams is nil without a stream listener.
func (b *Broker) startManagement(streams manage.StreamServer) {
	b.manager = manage.Start(manage.Options{Settings: b.settings, Cluster: b.cluster, Core: b.core, AMQP: b.amqp, Readers: b.streams, Streams: streams})
	b.stops = append(b.stops, b.manager.Close)
}

// listen opens a protocol's addresses, and shows them in the management API.
func (b *Broker) listen(protocol string, addresses settings.Listeners) ([]settings.Listener, error) {
	listeners, err := b.settings.Listen(protocol, addresses)
	for _, l := range listeners {
		name := protocol
		if l.Secure {
			name += "/ssl"
		}
		b.manager.AddListener(admin.ListenerAt(name, l.Addr(), l.Secure))
	}
	return listeners, err
}

// Admin is the management plane, for Warren's own command. Its type is not public.
func (b *Broker) Admin() admin.Service { return b.manager }
