package config

import "math"

// quotaKeys bound what clients may use.
func (l *loader) quotaKeys() []key {
	q := &l.Quotas
	count := func(to *int) setter {
		return func(value string) error {
			if value == "infinity" {
				return nil
			}
			return integer(to, 1, math.MaxInt32)(value)
		}
	}
	return []key{
		{"connection_max", l.limitConnections},
		{"max_connections", l.limitConnections},
		{"ranch_connection_max", l.limitConnections},
		{"channel_max_per_node", count(&q.Channels)},
		{"consumer_max_per_channel", l.limitConsumers},
		{"vhost_max", count(&q.VHosts)},
		{"cluster_queue_limit", count(&q.Queues)},
		{"cluster_exchange_limit", count(&q.Exchanges)},
		{"management.http.max_body_size", size(&q.HTTPBodyBytes, math.MaxInt64)},
		{"queue_types.classic.enabled", l.enableType("classic")},
		{"queue_types.quorum.enabled", l.enableType("quorum")},
		{"queue_types.stream.enabled", l.enableType("stream")},
		{"exchange_types.local_random.enabled", l.enableType("x-local-random")},
	}
}

// limitConsumers has to store "infinity", because the zero value stands for the default limit.
func (l *loader) limitConsumers(value string) error {
	if value == "infinity" {
		l.Quotas.ChannelConsumers = math.MaxInt32
		return nil
	}
	return integer(&l.Quotas.ChannelConsumers, 1, math.MaxInt32)(value)
}

// limitConnections keeps the lowest of the keys that bound them.
func (l *loader) limitConnections(value string) error {
	var limit int
	err := orUnlimited(integer(&limit, 0, math.MaxInt32))(value)
	if most := &l.Protocol.MaxConnections; limit > 0 && (*most == 0 || limit < *most) {
		*most = limit
	}
	return err
}

func (l *loader) enableType(name string) setter {
	return func(value string) error {
		var enabled bool
		err := boolean(&enabled)(value)
		if !enabled {
			l.Quotas.DisabledTypes = append(l.Quotas.DisabledTypes, name)
		}
		return err
	}
}
