package mgmt

import "github.com/warrenmq/warren/broker/admin"

func permissionRoutes() []route {
	return []route{
		getList("permissions", administrator, findPermissions, "List permissions"),
		getList("vhosts/{vhost}/permissions", administrator, findPermissions, "List a virtual host's permissions"),
		getList("users/{user}/permissions", administrator, findPermissions, "List a user's permissions"),
		getOne("permissions/{vhost}/{user}", administrator, findPermissions, "Show a user's permissions on a virtual host"),
		putGrant("permissions/{vhost}/{user}", setPermission, "Set a user's permissions on a virtual host"),
		remove("permissions/{vhost}/{user}", administrator, using(one(findPermissions), clearPermission), "Shut a user out of a virtual host"),

		getList("topic-permissions", administrator, findTopicPermissions, "List topic permissions"),
		getList("vhosts/{vhost}/topic-permissions", administrator, findTopicPermissions, "List a virtual host's topic permissions"),
		getList("users/{user}/topic-permissions", administrator, findTopicPermissions, "List a user's topic permissions"),
		getList("topic-permissions/{vhost}/{user}", administrator, findSomeTopicPermissions, "List a user's topic permissions on a virtual host"),
		getList("topic-permissions/{vhost}/{user}/{exchange}", administrator, findSomeTopicPermissions, "List a user's topic permissions on an exchange"),
		putGrant("topic-permissions/{vhost}/{user}", setTopicPermission, "Set a user's topic permissions on an exchange"),
		remove("topic-permissions/{vhost}/{user}", administrator, using(one(findTopicPermissions), clearTopicPermissions), "Clear a user's topic permissions on a virtual host"),
		remove("topic-permissions/{vhost}/{user}/{exchange}", administrator, using(one(findTopicPermissions), clearTopicPermissions), "Clear a user's topic permissions on an exchange"),
	}
}

func findPermissions(c *call) ([]admin.Permission, error) {
	return filter(c.service.Permissions(c.scope()), func(p admin.Permission) bool { return c.matches("user", p.User) }), c.checkUser()
}

// putGrant is putJSON for a grant, which needs both its user and its virtual host.
func putGrant[T any](path string, handle func(*call, T) (any, error), summary string) route {
	read := func(c *call) (body T, err error) {
		if c.checkUser() != nil || len(c.service.VHosts(c.scope())) == 0 {
			return body, badRequest("vhost_or_user_not_found")
		}
		return decode[T](c)
	}
	return put(path, administrator, using(read, handle), summary).reads(*new(T)).withAnyVHost()
}

type permissionBody struct {
	Configure *string `json:"configure"`
	Write     *string `json:"write"`
	Read      *string `json:"read"`
}

func setPermission(c *call, body permissionBody) (any, error) {
	return saved(c.service.SetPermission(c.ctx, admin.Permission{
		User: c.param("user"), VHost: c.param("vhost"), Configure: *body.Configure, Write: *body.Write, Read: *body.Read,
	}))
}

func clearPermission(c *call, p admin.Permission) (any, error) {
	return done(c.service.ClearPermission(c.ctx, p.VHost, p.User))
}

func findTopicPermissions(c *call) ([]admin.TopicPermission, error) {
	return filter(c.service.TopicPermissions(c.scope()), func(p admin.TopicPermission) bool {
		return c.matches("user", p.User) && c.matches("exchange", p.Exchange)
	}), c.checkUser()
}

// findSomeTopicPermissions answers "not found" in place of an empty list.
func findSomeTopicPermissions(c *call) ([]admin.TopicPermission, error) {
	found, err := findTopicPermissions(c)
	if len(found) == 0 {
		return nil, admin.ErrNotFound
	}
	return found, err
}

type topicPermissionBody struct {
	Exchange *string `json:"exchange"`
	Write    *string `json:"write"`
	Read     *string `json:"read"`
}

func setTopicPermission(c *call, body topicPermissionBody) (any, error) {
	return saved(c.service.SetTopicPermission(c.ctx, admin.TopicPermission{
		User: c.param("user"), VHost: c.param("vhost"), Exchange: *body.Exchange, Write: *body.Write, Read: *body.Read,
	}))
}

func clearTopicPermissions(c *call, p admin.TopicPermission) (any, error) {
	exchange, named := c.lookup("exchange")
	return done(c.service.ClearTopicPermissions(c.ctx, p.VHost, p.User, exchange, !named))
}
