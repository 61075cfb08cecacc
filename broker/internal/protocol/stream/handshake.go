package stream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/internal/version"
)

const (
	// handshakeFrameMax bounds frames until the client has opened a virtual host.
	handshakeFrameMax = 64 << 10
	offeredFrameMax   = 1 << 20
	smallestFrameMax  = 4 << 10
	// anonymous is both the user and the password that ANONYMOUS stands for.
	anonymous = "guest"
)

// client is what the handshake has settled.
type client struct {
	user, vhost, mechanism string
	properties             map[string]string
	tls                    *tls.ConnectionState
	connectedAt            time.Time
	frameMax               int
	heartbeat              time.Duration
	// wantsCommitted says that it has asked for version 2 of Deliver, at any time.
	wantsCommitted atomic.Bool
}

// handshake returns nil once the connection is open.
func (c *conn) handshake() error {
	if err := c.setDeadline(time.Now().Add(c.server.Settings.Protocol.HandshakeTimeout)); err != nil {
		return err
	}
	if socket, ok := c.socket.(*tls.Conn); ok {
		if err := socket.Handshake(); err != nil {
			return err
		}
		c.client.tls = new(socket.ConnectionState())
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

func (c *conn) mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.server.Settings.Access.Mechanisms), func(name string) bool {
		return name != "PLAIN" && name != "ANONYMOUS" && (name != "EXTERNAL" || c.client.tls == nil)
	})
}

func (c *conn) offerMechanisms(r *request) error {
	c.send(r.response(streamwire.CodeOK).Texts(c.mechanisms()))
	return nil
}

func (c *conn) logIn(r *request) (err error) {
	if c.client.user, c.client.mechanism, err = c.authenticate(r); err != nil {
		return err
	}
	c.send(r.response(streamwire.CodeOK))
	c.send(streamwire.NewFrame(streamwire.KeyTune).U32(offeredFrameMax).U32(uint32(c.server.Settings.Protocol.Heartbeat / time.Second)))
	return nil
}

// logInAgain is how clients present a renewed secret.
func (c *conn) logInAgain(r *request) error {
	user, mechanism, err := c.authenticate(r)
	switch {
	case err != nil:
		return err
	case mechanism != c.client.mechanism:
		return c.refuseConnection(r, streamwire.CodeMechanismChanged, errors.New("the authentication mechanism cannot change"))
	case user != c.client.user:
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

func (c *conn) authenticate(r *request) (name, mechanism string, err error) {
	mechanism, response := r.Text(), string(r.Bytes())
	broker, remote := c.server.Core, c.socket.RemoteAddr()
	var user *topology.User
	switch {
	case r.Short:
		return "", "", r.err()
	case !slices.Contains(c.mechanisms(), mechanism):
		return "", "", c.refuseConnection(r, streamwire.CodeMechanismUnsupported, fmt.Errorf("authentication mechanism %.64q is not on offer", mechanism))
	case mechanism == "ANONYMOUS":
		user, err = broker.Login(c.ctx, anonymous, anonymous, remote)
	case mechanism == "EXTERNAL" && len(c.client.tls.VerifiedChains) == 0:
		err = fmt.Errorf("%w: the client presented no verified certificate", core.ErrLoginRefused)
	case mechanism == "EXTERNAL":
		user, err = broker.LoginExternal(c.ctx, c.server.Settings.Access.CertificateLogin.User(c.client.tls.VerifiedChains[0][0]), remote)
	default:
		parts := strings.SplitN(response, "\x00", 4)
		if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
			return "", "", c.refuseConnection(r, streamwire.CodeSaslError, errors.New("the credentials are not in PLAIN's format"))
		}
		user, err = broker.Login(c.ctx, parts[1], parts[2], remote)
	}
	if err != nil {
		return "", "", c.refuseConnection(r, streamwire.CodeLoginRefused, err)
	}
	return user.Name, mechanism, nil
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
	c.client.connectedAt = c.server.Settings.Clock.Now()
	c.session, err = c.server.Core.Connect(c.client.user, c.client.vhost, func(reason string) { c.abort(&farewell{streamwire.CodeOK, reason}) })
	if err == nil {
		err = c.server.admit(c)
	}
	if err != nil {
		return c.refuseConnection(r, streamwire.CodeVHostRefused, err)
	}
	here := c.advertised()
	c.send(r.response(streamwire.CodeOK).Properties("advertised_host", here.host, "advertised_port", strconv.Itoa(here.port)))
	c.log.Debug("Stream connection opened", "user", c.client.user, "vhost", c.client.vhost)
	return nil
}
