package core

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/password"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
)

// ErrLoginRefused is all that a client learns of a failed login. The log says why.
var ErrLoginRefused = errors.New("login refused")

// HashPassword returns a salted hash, by topology.DefaultAlgorithm.
func HashPassword(plain string) []byte { return password.Hash(topology.DefaultAlgorithm, plain) }

// Login checks a password. A failure is logged, and answered only after a delay.
func (c *Core) Login(ctx context.Context, user, plain string, remote net.Addr) (*topology.User, error) {
	u := c.State().User(user)
	if u != nil && !password.Matches(u.Algorithm, u.PasswordHash, plain) {
		return nil, c.refuseLogin(ctx, user, remote, "wrong password")
	}
	return c.admit(ctx, user, u, remote, c.settings.Access.AllowedOrigin(user, plain))
}

// LoginExternal logs in the user that a verified certificate names.
func (c *Core) LoginExternal(ctx context.Context, user string, remote net.Addr) (*topology.User, error) {
	return c.admit(ctx, user, c.State().User(user), remote, c.settings.Access.AllowedOrigin(user, ""))
}

func (c *Core) admit(ctx context.Context, name string, u *topology.User, remote net.Addr, allowed settings.Origin) (*topology.User, error) {
	switch {
	case u == nil:
		return nil, c.refuseLogin(ctx, name, remote, "no such user")
	case allowed.Includes(hostOf(remote)):
		return u, nil
	case allowed == settings.FromPrivateNetworks:
		return nil, c.refuseLogin(ctx, name, remote, "the password guest is accepted only from loopback and private addresses: change it, or create another user")
	}
	return nil, c.refuseLogin(ctx, name, remote, "this user may log in only from localhost: create another, or set loopback_users = none")
}

func (c *Core) refuseLogin(ctx context.Context, user string, remote net.Addr, reason string) error {
	c.settings.Meter.FailedLogins.Add(1)
	c.log.Warn("Login refused", "user", user[:min(len(user), 255)], "from", remote, "reason", reason)
	clock.Sleep(ctx, c.failures.add(hostOf(remote), time.Now()))
	return ErrLoginRefused
}

// hostOf returns the zero address, which is not loopback, for what it cannot read.
func hostOf(remote net.Addr) netip.Addr {
	if remote == nil {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddrPort(remote.String())
	return address.Addr().Unmap()
}

const (
	loginDelayStep  = 100 * time.Millisecond
	longestDelay    = 2 * time.Second
	failureMemory   = time.Minute
	maxFailingHosts = 10_000
)

// failureCounter makes a host wait longer for each failed login. It never delays a
// good one, so nobody can lock out those who share an address with them.
type failureCounter struct {
	mu    sync.Mutex
	since time.Time
	hosts map[netip.Addr]time.Duration
}

func (f *failureCounter) add(host netip.Addr, now time.Time) (delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts == nil || now.Sub(f.since) > failureMemory {
		f.since, f.hosts = now, map[netip.Addr]time.Duration{}
	}
	if len(f.hosts) >= maxFailingHosts {
		return longestDelay
	}
	f.hosts[host] = min(f.hosts[host]+loginDelayStep, longestDelay)
	return f.hosts[host]
}
