package ctl

import (
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

func queueCommands() []command {
	conditions := []flag{{"if-empty", "", "only if it has no messages"}, {"if-unused", "", "only if it has no consumers"}}
	return []command{
		{use: "purge_queue QUEUE", summary: "Delete a queue's ready messages", run: purgeQueue},
		{use: "delete_queue QUEUE", summary: "Delete a queue and its messages", run: deleteQueue, flags: conditions},
		{use: "close_connection NAME REASON", summary: "Close a connection, by the name that list_connections gives", run: closeConnection},
		{use: "close_all_user_connections USER REASON", summary: "Close a user's connections", run: closeUserConnections},
	}
}

func (c *call) deleteAtQueue(queue, rest string) error {
	err := c.do(http.MethodDelete, apiclient.Path("queues", c.vhost, queue)+rest, nil)
	return orMissing(err, exitUnavailable, "no queue '%s' in vhost '%s'", queue, c.vhost)
}

func purgeQueue(c *call, args []string) error {
	c.banner("Purging queue '%s' in vhost '%s' ...", args[0], c.vhost)
	return c.deleteAtQueue(args[0], "/contents")
}

func deleteQueue(c *call, args []string) error {
	c.banner("Deleting queue '%s' on vhost '%s' ...", args[0], c.vhost)
	return c.deleteAtQueue(args[0], fmt.Sprintf("?if-empty=%t&if-unused=%t", c.switched("if-empty"), c.switched("if-unused")))
}

func (c *call) closeAt(path, reason string) error {
	return c.send(http.MethodDelete, path, nil, nil, apiclient.Header{Name: "X-Reason", Value: printable(reason)})
}

func closeConnection(c *call, args []string) error {
	c.banner("Closing connection %s, reason: %s...", args[0], args[1])
	return orMissing(c.closeAt(apiclient.Path("connections", args[0]), args[1]), exitUnavailable, "no connection named '%s'", args[0])
}

func closeUserConnections(c *call, args []string) error {
	c.banner("Closing connections of user %s, reason: %s...", args[0], args[1])
	return noUser(c.closeAt(apiclient.Path("connections/username", args[0]), args[1]), args[0])
}
