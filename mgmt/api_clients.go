package mgmt

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
)

func clientRoutes() []route {
	routes := []route{
		getPages("connections", management, findConnections, "List connections"),
		getPages("vhosts/{vhost}/connections", management, findConnections, "List a virtual host's connections"),
		getOne("connections/{connection}", management, findConnections, "Show a connection"),
		remove("connections/{connection}", management, closeConnection, "Close a connection, giving the X-Reason header as the reason"),
		getPages("connections/username/{user}", management, findConnections, "List a user's connections"),
		remove("connections/username/{user}", management, closeConnectionsOfUser, "Close a user's connections"),
		getPages("channels", management, findChannels, "List channels"),
		getPages("vhosts/{vhost}/channels", management, findChannels, "List a virtual host's channels"),
		getPages("connections/{connection}/channels", management, findChannels, "List a connection's channels"),
		getOne("channels/{channel}", management, findChannel, "Show a channel"),
		getList("consumers", management, findConsumers, "List consumers"),
		getList("consumers/{vhost}", management, findConsumers, "List a virtual host's consumers"),
	}
	for i := range routes {
		routes[i] = routes[i].forWatchers()
	}
	return routes
}

// connections returns those that the path names. Only someone who holds the
// role sees other users' connections; naming one without it is refused.
func (c *call) connections(others role, query admin.ClientQuery) ([]admin.Connection, error) {
	query.Scope, query.User = c.scope(), c.param("user")
	query.Name = cmp.Or(query.Name, c.param("connection"))
	_, namesUser := c.lookup("user")
	if _, namesConnection := c.lookup("connection"); namesConnection && query.Name == "" || namesUser && query.User == "" {
		return nil, admin.ErrNotFound // An empty name would select them all.
	}
	privileged := others.heldBy(c.user)
	if !privileged && namesUser && query.User != c.user.Name {
		return nil, notAuthorised("User not authorised to access object")
	}
	if query.Name == "" {
		if !privileged {
			query.User = c.user.Name
		}
		return c.service.Connections(c.ctx, query), nil
	}
	found := c.service.Connections(c.ctx, query)
	if len(found) == 0 {
		return nil, admin.ErrNotFound
	}
	if found = filter(found, func(conn admin.Connection) bool { return privileged || conn.User == c.user.Name }); len(found) == 0 {
		return nil, notAuthorised("User not authorised to access object")
	}
	return found, nil
}

func findConnections(c *call) ([]admin.Connection, error) {
	return c.connections(monitoring, admin.ClientQuery{})
}

func (c *call) closeReason() string {
	return cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin")
}

func closeConnection(c *call) (any, error) {
	found, err := c.connections(administrator, admin.ClientQuery{})
	for _, conn := range found {
		c.service.CloseConnections(c.ctx, admin.ClientQuery{Scope: admin.Within(conn.VHost), Name: conn.Name, User: conn.User}, c.closeReason())
	}
	return done(err)
}

func closeConnectionsOfUser(c *call) (any, error) {
	found, err := c.connections(administrator, admin.ClientQuery{})
	if len(found) > 0 {
		c.service.CloseConnections(c.ctx, admin.ClientQuery{Scope: admin.Everywhere(), User: c.param("user")}, c.closeReason())
	}
	return done(err)
}

func channelsOf(connections []admin.Connection) []admin.Channel {
	return gather(connections, func(conn admin.Connection) []admin.Channel { return conn.Channels })
}

func findChannels(c *call) ([]admin.Channel, error) {
	found, err := c.connections(monitoring, admin.ClientQuery{Channels: true})
	return channelsOf(found), err
}

func findChannel(c *call) ([]admin.Channel, error) {
	name := c.param("channel")
	end := strings.LastIndex(name, " (")
	if end < 1 {
		return nil, admin.ErrNotFound
	}
	found, err := c.connections(monitoring, admin.ClientQuery{Name: name[:end], Channels: true})
	return filter(channelsOf(found), func(ch admin.Channel) bool { return ch.Name == name }), err
}

// findConsumers finds those of all users, as a queue's own page does.
func findConsumers(c *call) ([]admin.Consumer, error) {
	channels := channelsOf(c.service.Connections(c.ctx, admin.ClientQuery{Scope: c.scope(), Channels: true}))
	return gather(channels, func(ch admin.Channel) []admin.Consumer { return ch.Consumers }), nil
}
