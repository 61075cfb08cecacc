// Package admin is the boundary between the management API and the broker.
//
// The API side decides who may call what, by the user's tags. The broker side
// checks permission patterns, and answers for the whole cluster: a node that is
// down is left out of an answer, never a reason to fail it.
//
// The types marshal to the JSON that RabbitMQ's tools expect. A refusal is a
// *refusal.Error, ErrNotFound or ErrUnavailable. What a Service returns belongs to
// the caller, except for maps and slices inside it, which may be shared.
package admin

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/amqp"
)

// Service is everything that an operator can see and do.
type Service interface {
	Access
	Backups
	Clients
	Configuration
	Damage
	Members
	Messages
	Monitoring
	Queues
	Routing
	Streams
	Totals
	Transfers

	// Metrics reports this node's own share, so that the nodes add up.
	Metrics() Metrics
}

var (
	// ErrNotFound says that the object asked about does not exist.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable says that the nodes needed for an answer cannot be reached.
	ErrUnavailable = errors.New("unavailable")
)

// Actor is who asks. With Local set, it is someone who can read the node's data
// directory, and no permission pattern applies.
type Actor struct {
	User  string
	Local bool
}

// Scope selects virtual hosts. The zero Scope selects none.
type Scope struct {
	All    bool
	VHosts []string
}

// Everywhere selects all virtual hosts.
func Everywhere() Scope { return Scope{All: true} }

// Within selects one virtual host.
func Within(vhost string) Scope { return Scope{VHosts: []string{vhost}} }

// Has reports whether the scope includes vhost.
func (s Scope) Has(vhost string) bool { return s.All || slices.Contains(s.VHosts, vhost) }

// Ref names a queue or an exchange.
type Ref struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
}

// Object is a JSON object: arguments, headers or a policy's definition.
type Object = map[string]any

// ObjectOf converts a table for display. The result is never nil.
func ObjectOf(table amqp.Table) Object {
	if len(table) == 0 {
		return Object{}
	}
	return table.Map()
}
