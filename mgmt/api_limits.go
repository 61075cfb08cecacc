package mgmt

import "github.com/warrenmq/warren/broker/admin"

func limitRoutes() []route {
	return []route{
		get("vhost-limits", management, listVHostLimits, "List the limits of virtual hosts").returns([]vhostLimits{}),
		get("vhost-limits/{vhost}", management, listVHostLimits, "List a virtual host's limits").returns([]vhostLimits{}),
		put("vhost-limits/{vhost}/{limit}", administrator, setVHostLimit, "Set max-connections or max-queues").reads(limitBody{}).answers(204),
		remove("vhost-limits/{vhost}/{limit}", administrator, setVHostLimit, "Lift a virtual host's limit"),
		get("user-limits", administrator, listUserLimits, "List the limits of users").returns([]userLimits{}),
		get("user-limits/{user}", administrator, listUserLimits, "List a user's limits").returns([]userLimits{}),
		put("user-limits/{user}/{limit}", administrator, setUserLimit, "Set max-connections or max-channels").reads(limitBody{}).answers(204),
		remove("user-limits/{user}/{limit}", administrator, setUserLimit, "Lift a user's limit"),
	}
}

type vhostLimits struct {
	VHost string           `json:"vhost"`
	Value map[string]int64 `json:"value"`
}

func listVHostLimits(c *call) (any, error) {
	var limits []vhostLimits
	for _, vhost := range c.service.VHosts(c.scope()) {
		if len(vhost.Limits) > 0 {
			limits = append(limits, vhostLimits{vhost.Name, vhost.Limits})
		}
	}
	return list(c, limits)
}

type userLimits struct {
	User  string           `json:"user"`
	Value map[string]int64 `json:"value"`
}

func listUserLimits(c *call) (any, error) {
	if err := c.checkUser(); err != nil {
		return nil, err
	}
	var limits []userLimits
	for _, user := range c.service.Users() {
		if len(user.Limits) > 0 && c.matches("user", user.Name) {
			limits = append(limits, userLimits{user.Name, user.Limits})
		}
	}
	return list(c, limits)
}

type limitBody struct {
	Value *integer `json:"value"`
}

// limit returns the value of a PUT, or the negative one that lifts a limit.
func (c *call) limit() (int64, error) {
	if c.route.body == nil {
		return -1, nil
	}
	body, err := decode[limitBody](c)
	if err != nil {
		return 0, err
	}
	return int64(*body.Value), nil
}

func setVHostLimit(c *call) (any, error) {
	value, err := c.limit()
	if err != nil {
		return nil, err
	}
	return done(c.service.SetVHostLimit(c.ctx, c.param("vhost"), c.param("limit"), value))
}

func setUserLimit(c *call) (any, error) {
	value, err := c.limit()
	if err != nil {
		return nil, err
	}
	if c.checkUser() != nil {
		return nil, admin.ErrNotFound
	}
	return done(c.service.SetUserLimit(c.ctx, c.param("user"), c.param("limit"), value))
}
