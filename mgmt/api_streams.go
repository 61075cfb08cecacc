package mgmt

import (
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func streamRoutes() []route {
	const connection, super = "stream/connections/{vhost}/{connection}", "stream/super-streams/{vhost}/{name}"
	routes := []route{
		getPages("stream/connections", management, findStreamConnections, "List connections over the stream protocol"),
		getPages("stream/connections/{vhost}", management, findStreamConnections, "List a virtual host's stream connections"),
		getOne(connection, management, findStreamConnections, "Show a stream connection"),
		remove(connection, management, closeConnection, "Close a stream connection"),
		getList(connection+"/publishers", management, findStreamPublishers, "List a stream connection's publishers"),
		getList(connection+"/consumers", management, findStreamConsumers, "List a stream connection's consumers"),
		getList("stream/publishers", management, findStreamPublishers, "List publishers of the stream protocol"),
		getList("stream/publishers/{vhost}", management, findStreamPublishers, "List a virtual host's stream publishers"),
		getList("stream/publishers/{vhost}/{queue}", management, findStreamPublishers, "List a stream's publishers"),
		getList("stream/consumers", management, findStreamConsumers, "List consumers of the stream protocol"),
		getList("stream/consumers/{vhost}", management, findStreamConsumers, "List a virtual host's stream consumers"),
	}
	for i := range routes {
		routes[i] = routes[i].forWatchers()
	}
	return append(routes,
		putJSON(super, management, declareSuperStream, "Declare a super stream").answers(204),
		remove(super, management, deleteSuperStream, "Delete a super stream and its partitions"),
	)
}

// streamParts returns parts of the stream clients that the path names. Only the
// monitoring tag sees the clients of other users.
func streamParts[T any](c *call, partsOf func(admin.StreamClient) []T) ([]T, error) {
	name, named := c.lookup("connection")
	query := admin.ClientQuery{Scope: c.scope(), Name: name}
	if !monitoring.heldBy(c.user) {
		query.User = c.user.Name
	}
	found := c.service.StreamClients(c.ctx, query)
	if named && (name == "" || len(found) == 0) {
		return nil, admin.ErrNotFound
	}
	return gather(found, partsOf), nil
}

func findStreamConnections(c *call) ([]admin.Connection, error) {
	return streamParts(c, func(client admin.StreamClient) []admin.Connection { return []admin.Connection{client.Connection} })
}

func findStreamPublishers(c *call) ([]admin.StreamPublisher, error) {
	return streamParts(c, func(client admin.StreamClient) []admin.StreamPublisher {
		return filter(client.Publishers, func(p admin.StreamPublisher) bool { return c.matches("queue", p.Queue.Name) })
	})
}

func findStreamConsumers(c *call) ([]admin.StreamConsumer, error) {
	return streamParts(c, func(client admin.StreamClient) []admin.StreamConsumer { return client.Consumers })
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
