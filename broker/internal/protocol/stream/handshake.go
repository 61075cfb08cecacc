package stream

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/internal/version"
)

const (
	// handshakeFrameMax bounds frames until the client has opened a virtual host.
	handshakeFrameMax = 64 << 10
	offeredFrameMax   = 1 << 20
	smallestFrameMax  = 4 << 10
)

// client is what the handshake has settled.
type client struct {
	principal              auth.Principal
	user, vhost, mechanism string
	properties             map[string]string
	frameMax               int
	heartbeat              time.Duration
	// wantsCommitted says that it has asked for version 2 of Deliver, at any time.
	wantsCommitted atomic.Bool
}

// handshake returns nil once the connection is open.
func (c *conn) handshake() error {
	deadline := time.Now().Add(c.server.Settings.Protocol.HandshakeTimeout)
	if err := c.setDeadline(deadline); err != nil {
		return err
	}
	if err := c.Secure(c.ctx, deadline); err != nil {
		return err
	}
	for c.session == nil {
		r, err := c.nextRequest(handshakeFrameMax)
		if err == nil {
			err = cmp.Or(c.handshakeStep(r), c.awaitRoom())
		}
		if err != nil {
			return fmt.Errorf("in the handshake: %w", err)
		}
	}
	c.startHeartbeat()
	return c.setDeadline(time.Time{})
}

func (c *conn) handshakeStep(r *request) error {
	loggedIn, tuned := c.client.user != "", c.client.frameMax != 0
	switch {
	case r.version != 1:
		return unexpected(r)
	case r.key == streamwire.KeyHeartbeat:
		return nil
	case r.key&^streamwire.ResponseBit == streamwire.KeyTune && loggedIn:
		return c.tune(r)
	}
	switch r.correlation = r.U32(); {
	case r.key == streamwire.KeyPeerProperties:
		return c.exchangeProperties(r)
	case r.key == streamwire.KeyCommandVersions:
		return c.exchangeVersions(r)
	case r.key == streamwire.KeySaslHandshake:
		return c.offerMechanisms(r)
	case r.key == streamwire.KeySaslAuthenticate && !loggedIn:
		return c.logIn(r)
	case r.key == streamwire.KeyOpen && tuned:
		return c.open(r)
	case r.key == streamwire.KeyClose:
		return c.closeByClient(r)
	}
	return unexpected(r)
}

func (c *conn) exchangeProperties(r *request) error {
	if c.client.properties = r.Properties(); r.Short {
		return r.err()
	}
	c.send(r.response(streamwire.CodeOK).Properties("product", "Warren", "version", version.RabbitMQ, "warren_version", version.Warren, "platform", "Go"))
	return nil
}

func (c *conn) exchangeVersions(r *request) error {
	for range r.Count(6) {
		if k, _, newest := streamwire.Key(r.U16()), r.U16(), r.U16(); k == streamwire.KeyDeliver {
			c.client.wantsCommitted.Store(newest >= 2)
		}
	}
	if r.Short {
		return r.err()
	}
	f := r.response(streamwire.CodeOK).Count(int(streamwire.KeyDeleteSuperStream) - 1)
	for k := streamwire.KeyDeclarePublisher; k <= streamwire.KeyDeleteSuperStream; k++ {
		if k != streamwire.KeyDeliver {
			f = f.U16(uint16(k)).U16(1).U16(newestVersion(k))
		}
	}
	c.send(f)
	return nil
}

func (c *conn) peer() auth.Peer { return auth.Peer{Address: c.Conn.RemoteAddr(), TLS: c.TLS} }

func (c *conn) offerMechanisms(r *request) error {
	c.send(r.response(streamwire.CodeOK).Texts(c.server.Logins.Mechanisms(c.peer())))
	return nil
}

func (c *conn) logIn(r *request) (err error) {
	if c.client.principal, c.client.mechanism, err = c.authenticate(r); err != nil {
		return err
	}
	c.client.user = c.client.principal.Name()
	c.send(r.response(streamwire.CodeOK))
	c.send(streamwire.NewFrame(streamwire.KeyTune).U32(offeredFrameMax).U32(uint32(c.server.Settings.Protocol.Heartbeat / time.Second)))
	return nil
}

// logInAgain is how clients present a renewed secret.
func (c *conn) logInAgain(r *request) error {
	principal, mechanism, err := c.authenticate(r)
	switch {
	case err != nil:
		return err
	case mechanism != c.client.mechanism:
		return c.refuseConnection(r, streamwire.CodeMechanismChanged, errors.New("the authentication mechanism cannot change"))
	case principal.Name() != c.client.user:
		return c.refuseConnection(r, streamwire.CodeUserChanged, errors.New("the user cannot change"))
	}
	c.send(r.response(streamwire.CodeOK))
	return nil
}

// refuseConnection answers with the code, and hangs up. Only the log learns why.
func (c *conn) refuseConnection(r *request, code streamwire.Code, why error) error {
	c.send(r.response(code))
	return why
}

func (c *conn) authenticate(r *request) (principal auth.Principal, mechanism string, err error) {
	mechanism, response := r.Text(), r.Bytes()
	if r.Short {
		return nil, "", r.err()
	}
	switch principal, err = c.server.Logins.Check(c.ctx, mechanism, response, c.peer()); {
	case errors.Is(err, auth.ErrMechanism):
		err = c.refuseConnection(r, streamwire.CodeMechanismUnsupported, err)
	case errors.Is(err, auth.ErrMalformed):
		err = c.refuseConnection(r, streamwire.CodeSaslError, err)
	case err != nil:
		err = c.refuseConnection(r, streamwire.CodeLoginRefused, err)
	}
	return principal, mechanism, err
}

// tune lets a client raise the frame size to what the largest message needs.
func (c *conn) tune(r *request) error {
	frameMax, heartbeat := int64(r.U32()), r.U32()
	largest := c.server.Settings.Protocol.MaxMessageSize + offeredFrameMax
	c.client.frameMax = int(max(smallestFrameMax, min(cmp.Or(frameMax, largest), largest)))
	c.client.heartbeat = time.Duration(heartbeat) * time.Second
	return r.err()
}

func (c *conn) open(r *request) (err error) {
	if c.client.vhost = r.Text(); r.Short {
		return r.err()
	}
	if c.session, err = c.server.Core.Connect(c.client.principal, c.client.vhost, c); err != nil {
		return c.refuseConnection(r, streamwire.CodeVHostRefused, err)
	}
	here := c.advertised()
	c.send(r.response(streamwire.CodeOK).Properties("advertised_host", here.Host, "advertised_port", strconv.Itoa(here.Port)))
	c.log.Debug("Stream connection opened", "user", c.client.user, "vhost", c.client.vhost)
	return nil
}
