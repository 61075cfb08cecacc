package mgmt

import (
	"cmp"
	"net/http"

	"github.com/warrenmq/warren/broker/admin"
)

func vhostRoutes() []route {
	return []route{
		get("vhosts", management, listVHosts, "List virtual hosts").pages([]admin.VHost{}).takes("disable_stats").forWatchers(),
		getOne("vhosts/{vhost}", administrator, findVHost, "Show a virtual host"),
		putJSON("vhosts/{vhost}", administrator, putVHost, "Create a virtual host, or describe one").withAnyVHost(),
		remove("vhosts/{vhost}", administrator, deleteVHost, "Delete a virtual host and all that is in it"),
		post("vhosts/{vhost}/deletion/protection", administrator, protectVHost, "Protect a virtual host from deletion"),
		remove("vhosts/{vhost}/deletion/protection", administrator, protectVHost, "Allow a virtual host's deletion again"),
	}
}

func listVHosts(c *call) (any, error) {
	return listWith(c, c.service.VHosts(c.scope()), func(vhosts []admin.VHost) { c.service.AddVHostStats(c.ctx, vhosts) })
}

func findVHost(c *call) ([]admin.VHost, error) {
	vhosts := c.service.VHosts(c.scope())
	c.service.AddVHostStats(c.ctx, vhosts)
	return vhosts, nil
}

type vhostBody struct {
	Description      string `json:"description,omitempty"`
	Tags             names  `json:"tags,omitempty"`
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	OldQueueType     string `json:"defaultqueuetype,omitempty"`
}

func putVHost(c *call, body vhostBody) (any, error) {
	metadata := admin.VHostMetadata{Description: body.Description, Tags: body.Tags, DefaultQueueType: cmp.Or(body.DefaultQueueType, body.OldQueueType)}
	return saved(c.service.PutVHost(c.ctx, c.actor(), c.param("vhost"), metadata))
}

func deleteVHost(c *call) (any, error) {
	for _, vhost := range c.service.VHosts(c.scope()) {
		if vhost.Protected {
			return nil, &Refusal{http.StatusPreconditionFailed, "precondition_failed",
				"Refusing to delete virtual host '" + vhost.Name + "' because it is protected from deletion"}
		}
	}
	return done(c.service.DeleteVHost(c.ctx, c.param("vhost")))
}

func protectVHost(c *call) (any, error) {
	return done(c.service.ProtectVHost(c.ctx, c.param("vhost"), c.r.Method == http.MethodPost))
}
