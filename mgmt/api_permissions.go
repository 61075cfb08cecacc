package mgmt

import "github.com/warrenmq/warren/broker/admin"

func permissionRoutes() []route {
	plain, topic := []admin.Permission{}, []admin.TopicPermission{}
	return []route{
		get("permissions", administrator, listPermissions, "List permissions").returns(plain),
		get("vhosts/{vhost}/permissions", administrator, listPermissions, "List a virtual host's permissions").returns(plain),
		get("users/{user}/permissions", administrator, listPermissions, "List a user's permissions").returns(plain),
		get("permissions/{vhost}/{user}", administrator, showPermission, "Show a user's permissions on a virtual host").returns(admin.Permission{}),
		put("permissions/{vhost}/{user}", administrator, setPermission, "Set a user's permissions on a virtual host").reads(permissionBody{}).withAnyVHost(),
		remove("permissions/{vhost}/{user}", administrator, clearPermission, "Shut a user out of a virtual host"),

		get("topic-permissions", administrator, listTopicPermissions, "List topic permissions").returns(topic),
		get("vhosts/{vhost}/topic-permissions", administrator, listTopicPermissions, "List a virtual host's topic permissions").returns(topic),
		get("users/{user}/topic-permissions", administrator, listTopicPermissions, "List a user's topic permissions").returns(topic),
		get("topic-permissions/{vhost}/{user}", administrator, showTopicPermissions, "List a user's topic permissions on a virtual host").returns(topic),
		get("topic-permissions/{vhost}/{user}/{exchange}", administrator, showTopicPermissions, "List a user's topic permissions on an exchange").returns(topic),
		put("topic-permissions/{vhost}/{user}", administrator, setTopicPermission, "Set a user's topic permissions on an exchange").reads(topicPermissionBody{}).withAnyVHost(),
		remove("topic-permissions/{vhost}/{user}", administrator, clearTopicPermissions, "Clear a user's topic permissions on a virtual host"),
		remove("topic-permissions/{vhost}/{user}/{exchange}", administrator, clearTopicPermissions, "Clear a user's topic permissions on an exchange"),
	}
}

func (c *call) permissions() []admin.Permission {
	return filter(c.service.Permissions(c.scope()), func(p admin.Permission) bool { return c.matches("user", p.User) })
}

func listPermissions(c *call) (any, error) {
	if err := c.checkUser(); err != nil {
		return nil, err
	}
	return list(c, c.permissions())
}

func showPermission(c *call) (any, error) { return only(c.permissions()) }

// decodeGrant reads the body of a PUT that needs both its user and its virtual host.
func decodeGrant[T any](c *call) (body T, err error) {
	if c.checkUser() != nil || len(c.service.VHosts(c.scope())) == 0 {
		return body, badRequest("vhost_or_user_not_found")
	}
	return decode[T](c)
}

type permissionBody struct {
	Configure *string `json:"configure"`
	Write     *string `json:"write"`
	Read      *string `json:"read"`
}

func setPermission(c *call) (any, error) {
	body, err := decodeGrant[permissionBody](c)
	if err != nil {
		return nil, err
	}
	return saved(c.service.SetPermission(c.ctx, admin.Permission{
		User: c.param("user"), VHost: c.param("vhost"), Configure: *body.Configure, Write: *body.Write, Read: *body.Read,
	}))
}

func clearPermission(c *call) (any, error) {
	if len(c.permissions()) == 0 {
		return nil, admin.ErrNotFound
	}
	return done(c.service.ClearPermission(c.ctx, c.param("vhost"), c.param("user")))
}

func (c *call) topicPermissions() []admin.TopicPermission {
	return filter(c.service.TopicPermissions(c.scope()), func(p admin.TopicPermission) bool {
		return c.matches("user", p.User) && c.matches("exchange", p.Exchange)
	})
}

func listTopicPermissions(c *call) (any, error) {
	if err := c.checkUser(); err != nil {
		return nil, err
	}
	return list(c, c.topicPermissions())
}

func showTopicPermissions(c *call) (any, error) {
	found := c.topicPermissions()
	if len(found) == 0 {
		return nil, admin.ErrNotFound
	}
	return list(c, found)
}

type topicPermissionBody struct {
	Exchange *string `json:"exchange"`
	Write    *string `json:"write"`
	Read     *string `json:"read"`
}

func setTopicPermission(c *call) (any, error) {
	body, err := decodeGrant[topicPermissionBody](c)
	if err != nil {
		return nil, err
	}
	return saved(c.service.SetTopicPermission(c.ctx, admin.TopicPermission{
		User: c.param("user"), VHost: c.param("vhost"), Exchange: *body.Exchange, Write: *body.Write, Read: *body.Read,
	}))
}

func clearTopicPermissions(c *call) (any, error) {
	if len(c.topicPermissions()) == 0 {
		return nil, admin.ErrNotFound
	}
	var exchange *string
	if name, named := c.lookup("exchange"); named {
		exchange = &name
	}
	return done(c.service.ClearTopicPermissions(c.ctx, c.param("vhost"), c.param("user"), exchange))
}
