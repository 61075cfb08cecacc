package definitions

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/version"
)

type fields = map[string]any

// exporter gathers entries, and orders them so that equal states give equal files.
type exporter struct {
	sections map[string][]entry
	oneVHost bool
}

type entry struct {
	order  []string
	fields fields
}

func (e *exporter) add(section string, f fields, order ...string) {
	e.sections[section] = append(e.sections[section], entry{order, f})
}

func (e *exporter) addIn(v *topology.VHost, section string, f fields, order ...string) {
	if !e.oneVHost {
		f["vhost"] = v.Name
	}
	e.add(section, f, append([]string{v.Name}, order...)...)
}

// Export writes the definitions of one virtual host or, if it is nil, of everything.
// Exclusive queues and built-in exchanges are left out.
func Export(state *topology.State, v *topology.VHost, clusterName string) ([]byte, error) {
	e := &exporter{sections: map[string][]entry{"parameters": nil, "policies": nil, "queues": nil, "exchanges": nil, "bindings": nil}, oneVHost: v != nil}
	file := fields{
		"rabbit_version": version.RabbitMQ, "rabbitmq_version": version.RabbitMQ,
		"product_name": "Warren", "product_version": version.Warren,
	}
	if v != nil {
		maps.Copy(file, fields{
			"rabbitmq_definition_format": "single_virtual_host", "original_vhost_name": v.Name,
			"explanation": fmt.Sprintf("Definitions of virtual host '%s'", v.Name),
			"description": v.Description, "metadata": metadata(v), "limits": objectOf(v.Limits),
		})
		e.contents(v)
	} else {
		maps.Copy(file, fields{
			"rabbitmq_definition_format": "cluster", "original_cluster_name": clusterName,
			"explanation": fmt.Sprintf("Definitions of cluster '%s'", clusterName),
		})
		e.cluster(state)
	}
	for name, entries := range e.sections {
		slices.SortFunc(entries, func(a, b entry) int { return slices.Compare(a.order, b.order) })
		list := make([]fields, len(entries))
		for i := range entries {
			list[i] = entries[i].fields
		}
		file[name] = list
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(file)
	return out.Bytes(), err
}

func (e *exporter) cluster(state *topology.State) {
	maps.Copy(e.sections, map[string][]entry{"users": nil, "vhosts": nil, "permissions": nil, "topic_permissions": nil, "global_parameters": nil})
	for u := range state.Users() {
		e.add("users", fields{
			"name": u.Name, "password_hash": base64.StdEncoding.EncodeToString(u.PasswordHash),
			"hashing_algorithm": u.Algorithm, "tags": listOf(u.Tags), "limits": objectOf(u.Limits),
		}, u.Name)
	}
	for name, value := range state.Globals() {
		if name != HashParameter {
			e.add("global_parameters", fields{"name": name, "value": value}, name)
		}
	}
	for v := range state.VHosts() {
		e.add("vhosts", fields{"name": v.Name, "description": v.Description, "tags": listOf(v.Tags), "metadata": metadata(v)}, v.Name)
		for p := range v.Permissions() {
			e.addIn(v, "permissions", fields{"user": p.User, "configure": p.Configure, "write": p.Write, "read": p.Read}, p.User)
		}
		for p := range v.TopicPermissions() {
			e.addIn(v, "topic_permissions", fields{"user": p.User, "exchange": p.Exchange, "write": p.Write, "read": p.Read}, p.User, p.Exchange)
		}
		e.contents(v)
	}
}

func (e *exporter) contents(v *topology.VHost) {
	parameter := func(component, name string, value any) {
		e.addIn(v, "parameters", fields{"component": component, "name": name, "value": value}, component, name)
	}
	for p := range v.Parameters() {
		parameter(p.Component, p.Name, p.Value)
	}
	if len(v.Limits) > 0 {
		parameter(topology.VHostLimitsComponent, "limits", v.Limits)
	}
	for _, p := range slices.Concat(v.Policies(false), v.Policies(true)) {
		f := fields{"pattern": p.Pattern, "apply-to": p.ApplyTo, "priority": p.Priority, "definition": p.Definition.Map()}
		if p.Operator {
			parameter(topology.OperatorPolicyComponent, p.Name, f)
		} else {
			f["name"] = p.Name
			e.addIn(v, "policies", f, p.Name)
		}
	}
	for q := range v.Queues() {
		if !q.Exclusive() {
			e.addIn(v, "queues", fields{"name": q.Name, "durable": q.Durable, "auto_delete": q.AutoDelete, "arguments": q.Arguments.Map()}, q.Name)
		}
	}
	for x := range v.Exchanges() {
		if x.Name != "" && !topology.Reserved(x.Name) {
			e.addIn(v, "exchanges", fields{
				"name": x.Name, "type": x.Type, "durable": x.Durable, "auto_delete": x.AutoDelete, "internal": x.Internal, "arguments": x.Arguments.Map(),
			}, x.Name)
		}
	}
	for b := range v.Bindings() {
		kind := "exchange"
		if !b.Destination.Exchange {
			if kind = "queue"; v.Queue(b.Destination.Name).Exclusive() {
				continue
			}
		}
		e.addIn(v, "bindings", fields{
			"source": b.Source, "destination": b.Destination.Name, "destination_type": kind, "routing_key": b.Key, "arguments": b.Arguments.Map(),
		}, b.Source, kind, b.Destination.Name, b.Key, string(b.Arguments.Append(nil)))
	}
}

func metadata(v *topology.VHost) fields {
	f := fields{"description": v.Description, "tags": listOf(v.Tags)}
	if v.DefaultQueueType != "" {
		f["default_queue_type"] = v.DefaultQueueType
	}
	if v.Protected {
		f["protected_from_deletion"] = true
	}
	return f
}

// listOf and objectOf keep null out of the file.
func listOf(tags []string) []string { return append([]string{}, tags...) }

func objectOf(limits map[string]int64) map[string]int64 {
	if limits == nil {
		return map[string]int64{}
	}
	return limits
}
