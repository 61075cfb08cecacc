package ctl

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

func vhostCommands() []command {
	described := []flag{
		{"description", emptyText, "what it is for"},
		{"tags", emptyText, "tags, with commas between them"},
		{"default-queue-type", emptyText, "classic, quorum or stream"},
	}
	return []command{
		{use: "add_vhost VHOST", summary: "Create a virtual host, if it is not there", run: addVHost, flags: described},
		{use: "delete_vhost VHOST", summary: "Delete a virtual host and all that is in it", run: deleteVHost},
		{use: "set_vhost_limits JSON", summary: "Set a virtual host's max-connections and max-queues", run: setVHostLimits},
		{use: "set_user_limits USER JSON", summary: "Set a user's max-connections and max-channels", run: setUserLimits},
	}
}

func addVHost(c *call, args []string) error {
	c.banner(`Adding vhost "%s" ...`, args[0])
	if err := c.get(apiclient.Path("vhosts", args[0]), nil); !apiclient.IsNotFound(err) {
		return err
	}
	body := object{}
	for _, name := range []string{"description", "tags", "default-queue-type"} {
		if value := c.flag(name); value != "" {
			body[strings.ReplaceAll(name, "-", "_")] = value
		}
	}
	return c.do(http.MethodPut, apiclient.Path("vhosts", args[0]), body)
}

func deleteVHost(c *call, args []string) error {
	c.vhost = args[0]
	c.banner(`Deleting vhost "%s" ...`, c.vhost)
	return c.noVHost(c.do(http.MethodDelete, apiclient.Path("vhosts", c.vhost), nil))
}

func setVHostLimits(c *call, args []string) error {
	c.banner(`Setting vhost limits to "%s" for vhost "%s" ...`, args[0], c.vhost)
	return c.noVHost(c.setLimits(apiclient.Path("vhost-limits", c.vhost), args[0]))
}

func setUserLimits(c *call, args []string) error {
	c.banner(`Setting user limits to "%s" for user "%s" ...`, args[1], args[0])
	return noUser(c.setLimits(apiclient.Path("user-limits", args[0]), args[1]), args[0])
}

func (c *call) setLimits(owner, text string) error {
	var limits map[string]int64
	if json.Unmarshal([]byte(text), &limits) != nil {
		return fail(exitData, `limits look like {"max-connections": 100}`)
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if err := c.do(http.MethodPut, apiclient.Path(owner, name), object{"value": limits[name]}); err != nil {
			return err
		}
	}
	return nil
}
