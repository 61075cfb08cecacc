// Package admin is the boundary between the management API and the broker.
//
// The API side decides who may call what, by the user's tags. The broker side
// checks permission patterns, and answers for the whole cluster: a node that is
// down is left out of an answer, never a reason to fail it.
//
// The types marshal to the JSON that RabbitMQ's tools expect. A refusal is an
// *amqp.Error, ErrNotFound or ErrUnavailable. What a Service returns belongs to
// the caller, except for maps and slices inside it, which may be shared.
package admin

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/amqp"
)

// Service is everything that an operator can see and do.
type Service interface {
	Access
	Cluster
	Clients
	Configuration
	Messages
	Monitoring
	Queues
	Routing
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

// ObjectOf converts a table for display. JSON has no NaN or infinity, so those
// become text: one client's odd header must not break a listing for everyone.
func ObjectOf(table amqp.Table) Object {
	object := table.Map()
	if object == nil {
		return Object{}
	}
	finite(object)
	return object
}

func finite(value any) any {
	switch value := value.(type) {
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return strconv.FormatFloat(value, 'g', -1, 64)
		}
	case Object:
		for name, item := range value {
			value[name] = finite(item)
		}
	case []any:
		for i, item := range value {
			value[i] = finite(item)
		}
	}
	return value
}
