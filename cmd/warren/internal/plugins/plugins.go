// Package plugins knows which of RabbitMQ's plugins have their function built into Warren.
package plugins

import "slices"

// Names returns them in order.
func Names() []string {
	return []string{
		"rabbitmq_auth_mechanism_ssl",
		"rabbitmq_consistent_hash_exchange",
		"rabbitmq_delayed_message_exchange",
		"rabbitmq_management",
		"rabbitmq_management_agent",
		"rabbitmq_prometheus",
		"rabbitmq_stream",
		"rabbitmq_stream_management",
		"rabbitmq_web_dispatch",
	}
}

// BuiltIn reports whether name is one of them.
func BuiltIn(name string) bool { return slices.Contains(Names(), name) }
