package definitions

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// HashParameter is the global parameter that identifies the files last imported at boot.
const HashParameter = "imported_definition_hash"

func (p *planner) global(entry *object) bool {
	entry.require("name", "value")
	name := entry.text("name")
	if name == "internal_cluster_id" || name == HashParameter {
		return false // They describe the cluster that wrote the file.
	}
	return p.add(&topology.SetGlobal{Name: name, Value: entry.fields["value"]})
}

func (p *planner) policy(entry *object) bool {
	body, err := json.Marshal(entry.fields)
	if err != nil {
		entry.fail("%w", err)
	}
	return p.policyFrom(entry, body, false)
}

func (p *planner) policyFrom(entry *object, body []byte, operator bool) bool {
	entry.require("name")
	policy, err := topology.PolicyFromJSON(body)
	if err != nil {
		entry.fail("%w", err)
	}
	policy.VHost, policy.Name, policy.Operator = p.vhostOf(entry), entry.text("name"), operator
	given := len(policy.Definition)
	policy.Definition = slices.DeleteFunc(policy.Definition, func(f amqp.Field) bool {
		reason := whyUnsupported(f.Name)
		if reason != "" {
			p.warn("dropped the key %s: %s", f.Name, reason)
		}
		return reason != ""
	})
	if given > 0 && len(policy.Definition) == 0 {
		return p.warn("left out, because it has no other key")
	}
	return p.add(&topology.SetPolicy{Policy: policy})
}

func whyUnsupported(policyKey string) string {
	switch {
	case strings.HasPrefix(policyKey, "ha-"):
		return "classic queues are not mirrored; use quorum queues"
	case strings.HasPrefix(policyKey, "federation-"):
		return "Warren has no federation plugin"
	case policyKey == "shards-per-node" || policyKey == "routing-key":
		return "Warren has no sharding plugin"
	case policyKey == "message-deduplication" || policyKey == "x-message-deduplication":
		return "Warren has no deduplication plugin; use deduplication-window"
	}
	return ""
}

func (p *planner) parameter(entry *object) bool {
	entry.require("component", "name", "value")
	component := entry.text("component")
	switch {
	case topology.PluginComponent(component):
		return p.warn("left out, because Warren has no plugin for the component %s", component)
	case component == topology.OperatorPolicyComponent:
		return p.policyFrom(entry, entry.fields["value"], true)
	}
	return p.add(&topology.SetParameter{Parameter: topology.Parameter{
		VHost: p.vhostOf(entry), Component: component, Name: entry.text("name"), Value: entry.fields["value"],
	}})
}
