// Package auth logs clients in, for every protocol and for the HTTP API. A login
// gives a Principal, which answers every later question about what the client may do.
//
// Invariant: a client is not told whether it was the user, the password or its
// address that was refused, and each such refusal is counted, logged and delayed.
package auth

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
)

// Logins checks credentials against the stored users. It is safe for concurrent use.
type Logins struct {
	state    func() *topology.State
	settings *settings.Settings
	failures failureCounter
}

// NewLogins returns the logins of a node whose current topology state returns.
func NewLogins(state func() *topology.State, s *settings.Settings) *Logins {
	return &Logins{state: state, settings: s}
}

// CheckPassword logs in by a name and a password, with no SASL around them.
func (l *Logins) CheckPassword(ctx context.Context, user, password string, remote net.Addr) (Principal, error) {
	state := l.state()
	if u := state.User(user); u != nil && !PasswordMatches(u, password) {
		return nil, l.refuse(ctx, user, remote, "wrong password")
	}
	return l.admit(ctx, state, user, remote, l.settings.Access.AllowedOrigin(user, password))
}

// admit lets in a user whose credentials are good, if it exists and comes from an allowed address.
func (l *Logins) admit(ctx context.Context, state *topology.State, user string, remote net.Addr, allowed settings.Origin) (Principal, error) {
	switch {
	case state.User(user) == nil:
		return nil, l.refuse(ctx, user, remote, "no such user")
	case allowed.Includes(hostOf(remote)):
		return StoredUser(state, user), nil
	case allowed == settings.FromPrivateNetworks:
		return nil, l.refuse(ctx, user, remote, "the password guest is accepted only from loopback and private addresses: change it, or create another user")
	}
	return nil, l.refuse(ctx, user, remote, "this user may log in only from localhost: create another, or set loopback_users = none")
}

func (l *Logins) refuse(ctx context.Context, user string, remote net.Addr, reason string) error {
	l.settings.Meter.FailedLogins.Add(1)
	l.settings.Logger.Warn("Login refused", "user", user[:min(len(user), 255)], "from", remote, "reason", reason)
	clock.Sleep(ctx, l.failures.add(hostOf(remote), time.Now()))
	return ErrRefused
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
