package mgmt

import "github.com/warrenmq/warren/broker/admin"

func limitRoutes() []route {
	return []route{
		getList("vhost-limits", management, findVHostLimits, "List the limits of virtual hosts"),
		getList("vhost-limits/{vhost}", management, findVHostLimits, "List a virtual host's limits"),
		putJSON("vhost-limits/{vhost}/{limit}", administrator, setVHostLimit, "Set max-connections or max-queues").answers(204),
		remove("vhost-limits/{vhost}/{limit}", administrator, using(noLimit, setVHostLimit), "Lift a virtual host's limit"),
		getList("user-limits", administrator, findUserLimits, "List the limits of users"),
		getList("user-limits/{user}", administrator, findUserLimits, "List a user's limits"),
		putJSON("user-limits/{user}/{limit}", administrator, setUserLimit, "Set max-connections or max-channels").answers(204),
		remove("user-limits/{user}/{limit}", administrator, using(noLimit, setUserLimit), "Lift a user's limit"),
	}
}

type vhostLimits struct {
	VHost string           `json:"vhost"`
	Value map[string]int64 `json:"value"`
}

func findVHostLimits(c *call) (limits []vhostLimits, err error) {
	for _, vhost := range c.service.VHosts(c.scope()) {
		if len(vhost.Limits) > 0 {
			limits = append(limits, vhostLimits{vhost.Name, vhost.Limits})
		}
	}
	return limits, nil
}

type userLimits struct {
	User  string           `json:"user"`
	Value map[string]int64 `json:"value"`
}

func findUserLimits(c *call) (limits []userLimits, err error) {
	for _, user := range c.service.Users() {
		if len(user.Limits) > 0 && c.matches("user", user.Name) {
			limits = append(limits, userLimits{user.Name, user.Limits})
		}
	}
	return limits, c.checkUser()
}

type limitBody struct {
	Value *integer `json:"value"`
}

// noLimit stands in for the body of a DELETE: a negative value lifts a limit.
func noLimit(*call) (limitBody, error) { return limitBody{Value: new(integer(-1))}, nil }

func setVHostLimit(c *call, body limitBody) (any, error) {
	return done(c.service.SetVHostLimit(c.ctx, c.param("vhost"), c.param("limit"), int64(*body.Value)))
}

func setUserLimit(c *call, body limitBody) (any, error) {
	if c.checkUser() != nil {
		return nil, admin.ErrNotFound
	}
	return done(c.service.SetUserLimit(c.ctx, c.param("user"), c.param("limit"), int64(*body.Value)))
}
