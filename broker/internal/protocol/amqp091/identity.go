package amqp091

import (
	"encoding/json"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/version"
)

// properties builds the server's properties again only when the cluster is renamed.
func (s *Server) properties() amqp.Table {
	name, known := s.clusterName(), s.identity.Load()
	if known == nil || known.clusterName != name {
		known = &identity{name, serverProperties(name)}
		s.identity.Store(known)
	}
	return known.properties
}

type identity struct {
	clusterName string
	properties  amqp.Table
}

// serverProperties names RabbitMQ as the product, because clients switch features on by it.
func serverProperties(clusterName string) amqp.Table {
	var capabilities amqp.Table
	for _, name := range [...]string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = append(capabilities, amqp.Field{Name: name, Value: amqp.Bool(true)})
	}
	return amqp.Table{
		{Name: "capabilities", Value: amqp.Nested(capabilities)},
		{Name: "cluster_name", Value: amqp.String(clusterName)},
		{Name: "copyright", Value: amqp.String("Copyright the Warren authors")},
		{Name: "information", Value: amqp.String("Warren, a RabbitMQ-compatible broker. Licensed under the Apache License 2.0.")},
		{Name: "platform", Value: amqp.String("Warren")},
		{Name: "product", Value: amqp.String("RabbitMQ")},
		{Name: "version", Value: amqp.String(version.RabbitMQ)},
		{Name: "warren_version", Value: amqp.String(version.Warren)},
	}
}

func (s *Server) clusterName() string {
	var name string
	if raw, ok := s.core.State().Global("cluster_name"); ok && json.Unmarshal(raw, &name) == nil {
		return name
	}
	if name = s.settings.Cluster.Name; name != "" {
		return name
	}
	return "warren"
}
