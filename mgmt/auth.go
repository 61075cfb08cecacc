package mgmt

import (
	"net"
	"net/http"

	"github.com/warrenmq/warren/broker/admin"
)

// role is the least tag that a route asks for.
type role string

const (
	anyone        role = "anyone"
	management    role = "management"
	policymaker   role = "policymaker"
	monitoring    role = "monitoring"
	administrator role = "administrator"
)

// localUser is the name that the data directory's token goes by.
const localUser = "(local)"

func (r role) heldBy(user admin.User) bool {
	if r == management {
		return user.HasTag(string(management), string(policymaker), string(monitoring), string(administrator))
	}
	return user.HasTag(string(r), string(administrator))
}

func (c *call) require(r role) error {
	switch {
	case r.heldBy(c.user):
		return nil
	case r == monitoring:
		return notAuthorised("Not monitor user")
	case r == policymaker:
		return notAuthorised("User not authorised to access object")
	}
	return notAuthorised("Not " + string(r) + " user")
}

func (c *call) authorize() error {
	// A browser resends a password that it once asked for, even for a page of
	// another site, so this covers more than cookies.
	if err := c.origins.Check(c.r); err != nil {
		return notAuthorised("A page of another origin may not make changes")
	}
	if c.route.role == anyone {
		return nil
	}
	if err := c.identify(); err != nil {
		return err
	}
	if err := c.require(c.route.role); err != nil {
		return err
	}
	return c.checkVHost()
}

func (c *call) identify() error {
	if c.local {
		c.user = admin.User{Name: localUser, Tags: []string{string(administrator)}}
		return nil
	}
	if name, password, given := c.r.BasicAuth(); given {
		return c.login(name, password)
	}
	return c.resumeSignIn()
}

func (c *call) login(name, password string) error {
	user, err := c.checkPassword(name, password)
	if err != nil {
		return errWrongPassword()
	}
	c.user = user
	return nil
}

func (c *call) checkPassword(name, password string) (admin.User, error) {
	remote := c.remote(c.settings.Access.AllowedOrigin(name, password))
	return c.service.Login(c.ctx, name, password, net.TCPAddrFromAddrPort(remote))
}

// checkVHost refuses a path whose {vhost} is missing or closed to the caller.
func (c *call) checkVHost() error {
	vhost, named := c.lookup("vhost")
	if !named || c.route.anyVHost {
		return nil
	}
	if len(c.service.VHosts(admin.Within(vhost))) == 0 {
		if c.r.Method == http.MethodPut || c.r.Method == http.MethodPost {
			return missing("vhost_not_found")
		}
		return admin.ErrNotFound
	}
	if !c.visible().Has(vhost) {
		return notAuthorised("User not authorised to access object")
	}
	return nil
}

// visible selects the virtual hosts that this route opens to the caller.
func (c *call) visible() admin.Scope {
	if administrator.heldBy(c.user) || c.route.watching && monitoring.heldBy(c.user) {
		return admin.Everywhere()
	}
	return c.service.OwnVHosts(c.user.Name)
}

// scope selects the path's virtual host, or else all visible ones.
func (c *call) scope() admin.Scope {
	if vhost, named := c.lookup("vhost"); named {
		return admin.Within(vhost)
	}
	return c.visible()
}
