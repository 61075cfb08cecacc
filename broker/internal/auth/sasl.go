package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/settings"
)

// The ways in which a login fails, which protocols answer differently.
var (
	ErrMechanism = errors.New("the authentication mechanism is not on offer")
	ErrMalformed = errors.New("the credentials are not in the mechanism's format")
	// ErrRefused is all that a client learns of wrong credentials. The log says why.
	ErrRefused = errors.New("login refused")
)

// Peer is what is known of a client before it logs in.
type Peer struct {
	Address net.Addr
	TLS     *tls.ConnectionState // Nil without TLS.
	// FieldTables says that its protocol has the tables of AMQP 0-9-1, which AMQPLAIN is written in.
	FieldTables bool
}

// Mechanisms returns the SASL mechanisms that are on offer to a peer.
func (l *Logins) Mechanisms(peer Peer) []string {
	return slices.DeleteFunc(slices.Clone(l.settings.Access.Mechanisms), func(name string) bool {
		return name == "EXTERNAL" && peer.TLS == nil || name == "AMQPLAIN" && !peer.FieldTables
	})
}

// Check logs a peer in by its response to a SASL mechanism.
func (l *Logins) Check(ctx context.Context, mechanism string, response []byte, peer Peer) (Principal, error) {
	if slices.Contains(l.Mechanisms(peer), mechanism) {
		switch mechanism {
		case "PLAIN":
			return l.checkPlain(ctx, response, peer)
		case "AMQPLAIN":
			return l.checkTable(ctx, response, peer)
		case "ANONYMOUS":
			return l.CheckPassword(ctx, settings.Guest, settings.Guest, peer.Address)
		case "EXTERNAL":
			return l.checkCertificate(ctx, peer)
		}
	}
	return nil, fmt.Errorf("%w: %.64q", ErrMechanism, mechanism)
}

// checkPlain reads "authzid NUL user NUL password". The authzid names whom the user
// wants to act as, which can only be the user.
func (l *Logins) checkPlain(ctx context.Context, response []byte, peer Peer) (Principal, error) {
	parts := strings.SplitN(string(response), "\x00", 4)
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return nil, ErrMalformed
	}
	return l.CheckPassword(ctx, parts[1], parts[2], peer.Address)
}

func (l *Logins) checkTable(ctx context.Context, response []byte, peer Peer) (Principal, error) {
	table, err := amqp.DecodeTable(response)
	user, hasUser := table.Get("LOGIN")
	password, hasPassword := table.Get("PASSWORD")
	if err != nil || !hasUser || !hasPassword {
		return nil, ErrMalformed
	}
	return l.CheckPassword(ctx, string(user.Data()), string(password.Data()), peer.Address)
}

func (l *Logins) checkCertificate(ctx context.Context, peer Peer) (Principal, error) {
	chains, access := peer.TLS.VerifiedChains, l.settings.Access
	if len(chains) == 0 {
		return nil, fmt.Errorf("%w: the client presented no verified certificate", ErrRefused)
	}
	user := access.CertificateLogin.User(chains[0][0])
	return l.admit(ctx, l.state(), user, peer.Address, access.AllowedOrigin(user, ""))
}
