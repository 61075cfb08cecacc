package admin

import (
	"context"

	"github.com/warrenmq/warren/amqp"
)

// Routing manages exchanges and bindings. The default exchange is named "".
type Routing interface {
	Exchanges(scope Scope) []Exchange
	Exchange(ref Ref) (Exchange, error)
	DeclareExchange(ctx context.Context, by Actor, spec ExchangeSpec) (created bool, err error)
	DeleteExchange(ctx context.Context, by Actor, ref Ref, ifUnused bool) error

	// Bindings, BindingsFrom and BindingsTo include the default exchange's.
	Bindings(scope Scope) []Binding
	BindingsFrom(exchange Ref) ([]Binding, error)
	BindingsTo(destination Ref, kind DestinationType) ([]Binding, error)
	// Bind returns the binding's PropertiesKey.
	Bind(ctx context.Context, by Actor, b BindingSpec) (string, error)
	Unbind(ctx context.Context, by Actor, b BindingSpec) error

	TestRoute(by Actor, exchange Ref, key string, headers amqp.Table) (RouteTest, error)
}

// Exchange routes messages.
type Exchange struct {
	Ref
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	Arguments  Object `json:"arguments"`
	Policy     string `json:"policy,omitempty"`
	// Alternate is the effective alternate exchange, by argument or by policy.
	Alternate string `json:"alternate_exchange,omitempty"`
	Flow      Flow   `json:"message_stats,omitempty"`
}

// ExchangeSpec declares an exchange.
type ExchangeSpec struct {
	Ref
	Type                          string
	Durable, AutoDelete, Internal bool
	Arguments                     amqp.Table
}

// DestinationType is what a binding leads to.
type DestinationType string

// The two kinds of destination.
const (
	ToQueue    DestinationType = "queue"
	ToExchange DestinationType = "exchange"
)

// BindingSpec makes or removes a binding.
type BindingSpec struct {
	Source          string          `json:"source"`
	VHost           string          `json:"vhost"`
	Destination     string          `json:"destination"`
	DestinationType DestinationType `json:"destination_type"`
	RoutingKey      string          `json:"routing_key"`
	Table           amqp.Table      `json:"-"`
}

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	BindingSpec
	Arguments Object `json:"arguments"`
	// PropertiesKey tells the bindings between the same two ends apart.
	PropertiesKey string `json:"properties_key"`
}

// RouteTest is where a message would go.
type RouteTest struct {
	Routed   bool        `json:"routed"`
	Queues   []string    `json:"queues"`
	Bindings []Binding   `json:"bindings"`
	Steps    []RouteStep `json:"steps"`
}

// RouteStep is one thing that an exchange would do.
type RouteStep struct {
	Exchange string `json:"exchange"`
	// Action is "binding", "alternate" or "delay".
	Action    string   `json:"action"`
	Binding   *Binding `json:"binding,omitempty"`
	Alternate string   `json:"alternate,omitempty"`
}
