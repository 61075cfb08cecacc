package amqp091

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// anonymous is both the user and the password that ANONYMOUS stands for.
const anonymous = "guest"

var errGarbledCredentials = errors.New("the credentials are not in the mechanism's format")

func (c *conn) mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.server.settings.Access.Mechanisms), func(name string) bool {
		return name == "EXTERNAL" && c.client.tls == nil
	})
}

func (c *conn) logIn() error {
	m, err := expect[*amqp.ConnectionStartOK](c)
	if err != nil {
		return err
	}
	c.client.properties, c.client.mechanism = m.Properties, m.Mechanism
	c.client.wantsBlocked, c.client.wantsCancel = c.capable("connection.blocked"), c.capable("consumer_cancel_notify")
	if !slices.Contains(c.mechanisms(), m.Mechanism) {
		return c.refuseSilently(fmt.Errorf("authentication mechanism %q is not on offer", m.Mechanism))
	}
	user, err := c.authenticate(m.Mechanism, m.Response)
	c.server.countLogin(err == nil)
	if err == nil {
		c.client.user = user.Name
		return nil
	}
	if !c.capable("authentication_failure_close") {
		return c.refuseSilently(fmt.Errorf("%s login: %w", m.Mechanism, err))
	}
	// The cause goes to the log only: the client has not earned it.
	return fmt.Errorf("%w (%w)", amqp.Errorf(amqp.AccessRefused,
		"Login was refused using authentication mechanism %s. For details see the broker logfile.", m.Mechanism), err)
}

func (c *conn) capable(capability string) bool {
	all, _ := c.client.properties.Get("capabilities")
	table, _ := all.Table()
	value, _ := table.Get(capability)
	has, _ := value.Bool()
	return has
}

func (c *conn) authenticate(mechanism, response string) (*topology.User, error) {
	var name, password string
	switch mechanism {
	case "PLAIN":
		parts := strings.SplitN(response, "\x00", 4)
		if len(parts) != 3 || parts[0] != "" {
			return nil, errGarbledCredentials
		}
		name, password = parts[1], parts[2]
	case "AMQPLAIN":
		table, err := amqp.DecodeTable([]byte(response))
		login, hasLogin := table.Get("LOGIN")
		secret, hasSecret := table.Get("PASSWORD")
		if err != nil || !hasLogin || !hasSecret {
			return nil, errGarbledCredentials
		}
		name, password = string(login.Data()), string(secret.Data())
	case "ANONYMOUS":
		name, password = anonymous, anonymous
	case "EXTERNAL":
		chains := c.client.tls.VerifiedChains
		if len(chains) == 0 {
			return nil, errors.New("the client presented no verified certificate")
		}
		return c.server.core.LoginExternal(c.ctx, c.server.settings.Access.CertificateLogin.User(chains[0][0]), c.socket.RemoteAddr())
	default:
		return nil, errors.New("the mechanism is not supported")
	}
	return c.server.core.Login(c.ctx, name, password, c.socket.RemoteAddr())
}
