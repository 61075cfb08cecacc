package amqp091

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
)

func (c *conn) peer() auth.Peer {
	return auth.Peer{Address: c.Conn.RemoteAddr(), TLS: c.TLS, FieldTables: true}
}

func (c *conn) logIn() error {
	m, err := expect[*amqp.ConnectionStartOK](c)
	if err != nil {
		return err
	}
	c.client.properties, c.client.mechanism = m.Properties, m.Mechanism
	c.client.wantsBlocked, c.client.wantsCancel = c.capable("connection.blocked"), c.capable("consumer_cancel_notify")
	principal, err := c.server.logins.Check(c.ctx, m.Mechanism, []byte(m.Response), c.peer())
	if errors.Is(err, auth.ErrMechanism) {
		return c.refuseSilently(err)
	}
	if err == nil {
		c.client.principal, c.client.user = principal, principal.Name()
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
