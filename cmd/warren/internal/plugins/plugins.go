// Package plugins knows which of RabbitMQ's plugins have their function built into Warren.
package plugins

import "slices"

// These plugins open a listener, which stays closed unless they are enabled.
const (
	Management = "rabbitmq_management"
	Prometheus = "rabbitmq_prometheus"
	Stream     = "rabbitmq_stream"
)

const streamManagement = "rabbitmq_stream_management"

// Names returns those that are built in, in order.
func Names() []string {
	return []string{
		"rabbitmq_auth_mechanism_ssl",
		"rabbitmq_consistent_hash_exchange",
		"rabbitmq_delayed_message_exchange",
		Management,
		"rabbitmq_management_agent",
		Prometheus,
		Stream,
		streamManagement,
		"rabbitmq_web_dispatch",
	}
}

// BuiltIn reports whether name is one of them.
func BuiltIn(name string) bool { return slices.Contains(Names(), name) }

// Enabled reports whether a list names a plugin, or one that needs it. The plugins
// that open no listener are at work whatever the list says.
func Enabled(name string, listed []string) bool {
	neededBy, optional := map[string][]string{
		Management:       {streamManagement, "rabbitmq_federation_management", "rabbitmq_shovel_management", "rabbitmq_top", "rabbitmq_tracing"},
		Prometheus:       {"rabbitmq_federation_prometheus", "rabbitmq_shovel_prometheus"},
		Stream:           {streamManagement},
		streamManagement: nil,
	}[name]
	return !optional || slices.ContainsFunc(listed, func(other string) bool { return other == name || slices.Contains(neededBy, other) })
}
