package migrate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"time"
)

const (
	// patience bounds each wait for the source that should be short.
	patience = 30 * time.Second
	// quiet is how long a silence must be before the source is asked whether more will come.
	quiet = time.Second
)

var errSilent = errors.New("the source has stopped sending")

// parseAddress returns nil unless the address has a host and one of the schemes. The parser's
// own error would repeat the password. login stands in if the address has none.
func parseAddress(address string, login *url.Userinfo, schemes ...string) *url.URL {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme) {
		return nil
	}
	u.User = cmp.Or(u.User, login)
	return u
}

// openSocket connects to an address, whose port is the usual one unless it gives its own.
func openSocket(ctx context.Context, u *url.URL, secure bool, plainPort, securePort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	open, port := new(net.Dialer).DialContext, plainPort
	if secure {
		open, port = new(tls.Dialer).DialContext, securePort
	}
	return open(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
}
