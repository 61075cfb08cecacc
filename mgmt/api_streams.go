package mgmt

import (
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func streamRoutes() []route {
	const connection, super = "stream/connections/{vhost}/{connection}", "stream/super-streams/{vhost}/{name}"
	connections, publishers, consumers := []admin.Connection{}, []admin.StreamPublisher{}, []admin.StreamConsumer{}
	routes := []route{
		get("stream/connections", management, listStreamConnections, "List connections over the stream protocol").pages(connections),
		get("stream/connections/{vhost}", management, listStreamConnections, "List a virtual host's stream connections").pages(connections),
		get(connection, management, showStreamConnection, "Show a stream connection").returns(admin.Connection{}),
		remove(connection, management, closeConnection, "Close a stream connection"),
		get(connection+"/publishers", management, listStreamPublishers, "List a stream connection's publishers").returns(publishers),
		get(connection+"/consumers", management, listStreamConsumers, "List a stream connection's consumers").returns(consumers),
		get("stream/publishers", management, listStreamPublishers, "List publishers of the stream protocol").returns(publishers),
		get("stream/publishers/{vhost}", management, listStreamPublishers, "List a virtual host's stream publishers").returns(publishers),
		get("stream/publishers/{vhost}/{queue}", management, listStreamPublishers, "List a stream's publishers").returns(publishers),
		get("stream/consumers", management, listStreamConsumers, "List consumers of the stream protocol").returns(consumers),
		get("stream/consumers/{vhost}", management, listStreamConsumers, "List a virtual host's stream consumers").returns(consumers),
	}
	for i := range routes {
		routes[i] = routes[i].forWatchers()
	}
	return append(routes,
		putJSON(super, management, declareSuperStream, "Declare a super stream").answers(204),
		remove(super, management, deleteSuperStream, "Delete a super stream and its partitions"),
	)
}

// streamClients returns those that the path names. Only the monitoring tag sees
// those of other users.
func (c *call) streamClients() ([]admin.StreamClient, error) {
	name, named := c.lookup("connection")
	query := admin.ClientQuery{Scope: c.scope(), Name: name}
	if !monitoring.heldBy(c.user) {
		query.User = c.user.Name
	}
	found := c.service.StreamClients(c.ctx, query)
	if named && (name == "" || len(found) == 0) {
		return nil, admin.ErrNotFound
	}
	return found, nil
}

func listStreamParts[T any](c *call, parts func(admin.StreamClient) []T) (any, error) {
	clients, err := c.streamClients()
	if err != nil {
		return nil, err
	}
	var items []T
	for _, client := range clients {
		items = append(items, parts(client)...)
	}
	return list(c, items)
}

func listStreamConnections(c *call) (any, error) {
	return listStreamParts(c, func(client admin.StreamClient) []admin.Connection { return []admin.Connection{client.Connection} })
}

func listStreamPublishers(c *call) (any, error) {
	return listStreamParts(c, func(client admin.StreamClient) []admin.StreamPublisher {
		return filter(client.Publishers, func(p admin.StreamPublisher) bool { return c.matches("queue", p.Queue.Name) })
	})
}

func listStreamConsumers(c *call) (any, error) {
	return listStreamParts(c, func(client admin.StreamClient) []admin.StreamConsumer { return client.Consumers })
}

func showStreamConnection(c *call) (any, error) {
	clients, err := c.streamClients()
	if err != nil {
		return nil, err
	}
	return clients[0].Connection, nil
}

type superStreamBody struct {
	Partitions  integer `json:"partitions,omitempty"`
	BindingKeys names   `json:"binding-keys,omitempty"`
	Arguments   table   `json:"arguments,omitempty"`
}

func (c *call) superStream() admin.Ref {
	return admin.Ref{VHost: c.param("vhost"), Name: c.param("name")}
}

func declareSuperStream(c *call, body superStreamBody) (any, error) {
	if (body.Partitions == 0) == (len(body.BindingKeys) == 0) || body.Partitions < 0 || body.Partitions > admin.MaxPartitions {
		return nil, badRequest("give either partitions, from 1 to %d, or binding-keys", admin.MaxPartitions)
	}
	spec := admin.SuperStreamSpec{Ref: c.superStream(), Keys: body.BindingKeys, Arguments: amqp.Table(body.Arguments)}
	for i := range int(body.Partitions) {
		spec.Keys = append(spec.Keys, strconv.Itoa(i))
	}
	return done(c.service.DeclareSuperStream(c.ctx, c.actor(), spec))
}

func deleteSuperStream(c *call) (any, error) {
	return done(c.service.DeleteSuperStream(c.ctx, c.actor(), c.superStream()))
}
