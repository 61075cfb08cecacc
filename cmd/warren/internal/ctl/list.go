package ctl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// listing is a list_* command.
type listing struct {
	name, banner string
	// route and banner have {} for the argument, or else for the virtual host.
	route, argument string
	// usual and others are the columns. Each is the API's field of that name,
	// or NAME=FIELD.INNER, or NAME='constant. Only with others can the user choose.
	usual, others string
}

func listCommands() (commands []command) {
	for _, l := range []listing{
		{
			name: "queues", banner: "Listing queues for vhost {} ...", route: "queues/{}", usual: "name messages",
			others: `type durable auto_delete exclusive arguments policy operator_policy effective_policy_definition state
				messages_ready messages_unacknowledged messages_delayed messages_parked message_bytes message_bytes_ready
				message_bytes_unacknowledged consumers exclusive_consumer_tag leader members online delivery_limit node`,
		},
		{name: "exchanges", banner: "Listing exchanges for vhost {} ...", route: "exchanges/{}", usual: "name type", others: "durable auto_delete internal arguments policy"},
		{
			name: "bindings", banner: "Listing bindings for vhost {}...", route: "bindings/{}", others: "vhost",
			usual: "source_name=source source_kind='exchange destination_name=destination destination_kind=destination_type routing_key arguments",
		},
		{
			name: "connections", banner: "Listing connections ...", route: "connections", usual: "user peer_host peer_port state",
			others: `name node vhost host port protocol auth_mechanism ssl ssl_protocol ssl_cipher peer_cert_subject peer_cert_issuer
				channels channel_max frame_max timeout client_properties connected_at recv_oct send_oct`,
		},
		{
			name: "channels", banner: "Listing channels ...", route: "channels", usual: "name user consumer_count messages_unacknowledged",
			others: `connection=connection_details.name number node vhost state confirm transactional prefetch_count global_prefetch_count
				messages_unconfirmed messages_uncommitted acks_uncommitted`,
		},
		{
			name: "consumers", banner: "Listing consumers in vhost {} ...", route: "consumers/{}", others: "activity_status exclusive",
			usual: "queue_name=queue.name channel_pid=channel_details.name consumer_tag ack_required prefetch_count active arguments",
		},
		{name: "vhosts", banner: "Listing vhosts ...", route: "vhosts", usual: "name", others: "description tags default_queue_type tracing cluster_state"},
		{name: "users", banner: "Listing users ...", route: "users", usual: "user=name tags"},
		{name: "permissions", banner: `Listing permissions for vhost "{}" ...`, route: "vhosts/{}/permissions", usual: "user configure write read"},
		{name: "topic_permissions", banner: `Listing topic permissions for vhost "{}" ...`, route: "vhosts/{}/topic-permissions", usual: "user exchange write read"},
		{name: "user_permissions", banner: `Listing permissions for user "{}" ...`, route: "users/{}/permissions", argument: "USER", usual: "vhost configure write read"},
		{name: "policies", banner: `Listing policies for vhost "{}" ...`, route: "policies/{}", usual: "vhost name pattern apply-to definition priority"},
		{name: "operator_policies", banner: `Listing operator policy overrides for vhost "{}" ...`, route: "operator-policies/{}", usual: "vhost name pattern apply-to definition priority"},
		{name: "feature_flags", banner: "Listing feature flags ...", route: "feature-flags", usual: "name state"},
	} {
		c := command{use: "list_" + l.name, summary: "List " + strings.ReplaceAll(l.name, "_", " "), run: l.run}
		if l.argument != "" {
			c.use += " " + l.argument
		} else if l.others != "" {
			c.use += " [COLUMN...]"
			c.columns, _ = parseColumns(l.usual + " " + l.others)
		}
		commands = append(commands, c)
	}
	return commands
}

func parseColumns(text string) (names, fields []string) {
	for column := range strings.FieldsSeq(text) {
		name, field, _ := strings.Cut(column, "=")
		names, fields = append(names, name), append(fields, cmp.Or(field, name))
	}
	return names, fields
}

func (l listing) choose(args []string) (names, fields []string, err error) {
	if l.others == "" || len(args) == 0 {
		names, fields = parseColumns(l.usual)
		return names, fields, nil
	}
	known, knownFields := parseColumns(l.usual + " " + l.others)
	names = strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, nil, fail(exitUsage, "Info key(s) %s are not supported. There are: %s", name, strings.Join(known, ", "))
		}
		fields = append(fields, knownFields[i])
	}
	return names, fields, nil
}

func (l listing) run(c *call, args []string) error {
	names, fields, err := l.choose(args)
	if err != nil {
		return err
	}
	subject, missing := c.vhost, c.noVHost
	if l.argument != "" {
		subject, missing = args[0], func(err error) error { return noUser(err, args[0]) }
	}
	if l.name == "queues" {
		c.banner("Timeout: %.1f seconds ...", c.timeout.Seconds())
	}
	c.banner("%s", strings.ReplaceAll(l.banner, "{}", subject))

	var reply json.RawMessage
	route := strings.ReplaceAll(l.route, "{}", url.PathEscape(subject))
	if err := c.get(route+"?columns="+url.QueryEscape(strings.Join(fields, ",")), &reply); err != nil {
		return missing(err)
	}
	var items []object
	decoder := json.NewDecoder(bytes.NewReader(reply))
	decoder.UseNumber()
	if err := decoder.Decode(&items); err != nil {
		return err
	}
	rows := make([][]any, len(items))
	for i, item := range items {
		for _, field := range fields {
			rows[i] = append(rows[i], lookUp(item, field))
		}
	}
	return c.printTable(names, rows)
}

func lookUp(value any, field string) any {
	if constant, ok := strings.CutPrefix(field, "'"); ok {
		return constant
	}
	for name := range strings.SplitSeq(field, ".") {
		parent, _ := value.(object)
		value = parent[name]
	}
	return value
}
