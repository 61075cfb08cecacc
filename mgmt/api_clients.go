package mgmt

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
)

func clientRoutes() []route {
	connections, channels, consumers := []admin.Connection{}, []admin.Channel{}, []admin.Consumer{}
	routes := []route{
		get("connections", management, listConnections, "List connections").pages(connections),
		get("vhosts/{vhost}/connections", management, listConnections, "List a virtual host's connections").pages(connections),
		get("connections/{connection}", management, showConnection, "Show a connection").returns(admin.Connection{}),
		remove("connections/{connection}", management, closeConnection, "Close a connection, giving the X-Reason header as the reason"),
		get("connections/username/{user}", management, listConnections, "List a user's connections").pages(connections),
		remove("connections/username/{user}", management, closeConnectionsOfUser, "Close a user's connections"),
		get("channels", management, listChannels, "List channels").pages(channels),
		get("vhosts/{vhost}/channels", management, listChannels, "List a virtual host's channels").pages(channels),
		get("connections/{connection}/channels", management, listChannels, "List a connection's channels").pages(channels),
		get("channels/{channel}", management, showChannel, "Show a channel").returns(admin.Channel{}),
		get("consumers", management, listConsumers, "List consumers").returns(consumers),
		get("consumers/{vhost}", management, listConsumers, "List a virtual host's consumers").returns(consumers),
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

func listConnections(c *call) (any, error) {
	found, err := c.connections(monitoring, admin.ClientQuery{})
	if err != nil {
		return nil, err
	}
	return list(c, found)
}

func showConnection(c *call) (any, error) {
	found, err := c.connections(monitoring, admin.ClientQuery{})
	if err != nil {
		return nil, err
	}
	return only(found)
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

func channelsOf(connections []admin.Connection) (channels []admin.Channel) {
	for _, conn := range connections {
		channels = append(channels, conn.Channels...)
	}
	return channels
}

func listChannels(c *call) (any, error) {
	found, err := c.connections(monitoring, admin.ClientQuery{Channels: true})
	if err != nil {
		return nil, err
	}
	return list(c, channelsOf(found))
}

func showChannel(c *call) (any, error) {
	name := c.param("channel")
	end := strings.LastIndex(name, " (")
	if end < 1 {
		return nil, admin.ErrNotFound
	}
	found, err := c.connections(monitoring, admin.ClientQuery{Name: name[:end], Channels: true})
	if err != nil {
		return nil, err
	}
	return only(filter(channelsOf(found), func(ch admin.Channel) bool { return ch.Name == name }))
}

// listConsumers shows those of all users, as a queue's own page does.
func listConsumers(c *call) (any, error) {
	var consumers []admin.Consumer
	for _, channel := range channelsOf(c.service.Connections(c.ctx, admin.ClientQuery{Scope: c.scope(), Channels: true})) {
		consumers = append(consumers, channel.Consumers...)
	}
	return list(c, consumers)
}
