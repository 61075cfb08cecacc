package settings

import (
	"net/netip"
	"slices"
)

// Guest is the name and the password of the user that a new node has by default.
const Guest = "guest"

// Access restricts logins.
type Access struct {
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// PrivateGuest admits guest with the password guest only from loopback and
	// private addresses, in case guest is not among LoopbackUsers.
	PrivateGuest bool
	// Mechanisms are the SASL mechanisms on offer: PLAIN, AMQPLAIN, EXTERNAL,
	// and ANONYMOUS, which is a login as guest with the password guest.
	Mechanisms []string
	// CertificateLogin is the part of a client certificate that names the user
	// under EXTERNAL.
	CertificateLogin CertificateLogin
}

// Origin is the set of addresses that a login may come from.
type Origin int

// Each of these includes the ones before it.
const (
	FromLoopback Origin = iota
	FromPrivateNetworks
	FromAnywhere
)

// AllowedOrigin takes "" as the password of a login by certificate.
func (a Access) AllowedOrigin(user, password string) Origin {
	switch {
	case slices.Contains(a.LoopbackUsers, user):
		return FromLoopback
	case a.PrivateGuest && user == Guest && password == Guest:
		return FromPrivateNetworks
	}
	return FromAnywhere
}

// Includes takes the zero address, which stands for an unknown one, as public.
func (o Origin) Includes(address netip.Addr) bool {
	return o == FromAnywhere || address.IsLoopback() || o == FromPrivateNetworks && address.IsPrivate()
}
