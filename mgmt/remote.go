package mgmt

import (
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

var forwardedFor = regexp.MustCompile(`(?i)\bfor=([^;,]*)`)

// remote returns where the request comes from. A proxy makes every client look as near
// as itself, so an address that it passes on is returned if that one is not allowed.
// The headers can thus only keep a client out, and forging them gains nothing.
func (c *call) remote(allowed settings.Origin) netip.AddrPort {
	if c.local {
		return netip.AddrPortFrom(netip.IPv6Loopback(), 0)
	}
	socket := parseAddress(c.r.RemoteAddr)
	if allowed == settings.FromAnywhere || !allowed.Includes(socket.Addr()) {
		return socket
	}
	for _, text := range proxiedClients(c.r.Header) {
		if client := parseAddress(text); !allowed.Includes(client.Addr()) {
			return client
		}
	}
	return socket
}

func proxiedClients(header http.Header) (clients []string) {
	for _, name := range []string{"X-Forwarded-For", "X-Real-Ip"} {
		for _, list := range header.Values(name) {
			clients = append(clients, strings.Split(list, ",")...)
		}
	}
	for _, match := range forwardedFor.FindAllStringSubmatch(strings.Join(header.Values("Forwarded"), ","), -1) {
		clients = append(clients, match[1])
	}
	return clients
}

// parseAddress reads an address with or without a port. Anything else gives the
// zero address, which counts as public.
func parseAddress(text string) netip.AddrPort {
	text = strings.Trim(text, `" `)
	if address, err := netip.ParseAddrPort(text); err == nil {
		return address
	}
	host, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return netip.AddrPortFrom(host, 0)
}
