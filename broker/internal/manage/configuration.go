package manage

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
)

const clusterNameGlobal = "cluster_name"

// ClusterName implements admin.Cluster.
func (m *Manager) ClusterName() string {
	var name string
	raw, _ := m.core.State().Global(clusterNameGlobal)
	_ = json.Unmarshal(raw, &name) // If it is unset or not text, the default stands.
	return cmp.Or(name, m.settings.Cluster.Name, "warren")
}

// SetClusterName implements admin.Cluster.
func (m *Manager) SetClusterName(ctx context.Context, name string) error {
	return m.commit(ctx, &topology.SetGlobal{Name: clusterNameGlobal, Value: plainJSON(name)})
}

// plainJSON encodes values that cannot fail to encode.
func plainJSON(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

// Policies implements admin.Configuration.
func (m *Manager) Policies(scope admin.Scope, operator bool) (shown []admin.Policy) {
	for _, v := range vhostsIn(m.core.State(), scope) {
		for _, p := range v.Policies(operator) {
			shown = append(shown, admin.Policy{
				VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: admin.ObjectOf(p.Definition),
			})
		}
	}
	return shown
}

// SetPolicy implements admin.Configuration.
func (m *Manager) SetPolicy(ctx context.Context, p admin.PolicySpec) (bool, error) {
	return m.put(ctx, &topology.SetPolicy{Policy: topology.Policy{
		VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition, Operator: p.Operator,
	}})
}

// ClearPolicy implements admin.Configuration.
func (m *Manager) ClearPolicy(ctx context.Context, vhost, name string, operator bool) error {
	return m.commit(ctx, &topology.ClearPolicy{VHost: vhost, Name: name, Operator: operator})
}

// Parameters implements admin.Configuration. As in RabbitMQ, operator policies
// and the limits of virtual hosts are among them.
func (m *Manager) Parameters(scope admin.Scope) (shown []admin.Parameter) {
	for _, v := range vhostsIn(m.core.State(), scope) {
		for p := range v.Parameters() {
			shown = append(shown, admin.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value})
		}
		if len(v.Limits) > 0 {
			shown = append(shown, admin.Parameter{VHost: v.Name, Component: topology.VHostLimitsComponent, Name: "limits", Value: plainJSON(v.Limits)})
		}
	}
	for _, p := range m.Policies(scope, true) {
		value := admin.Object{"pattern": p.Pattern, "apply-to": p.ApplyTo, "priority": p.Priority, "definition": p.Definition}
		shown = append(shown, admin.Parameter{VHost: p.VHost, Component: topology.OperatorPolicyComponent, Name: p.Name, Value: plainJSON(value)})
	}
	return shown
}

// SetParameter implements admin.Configuration.
func (m *Manager) SetParameter(ctx context.Context, p admin.Parameter) (bool, error) {
	return m.put(ctx, &topology.SetParameter{Parameter: topology.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value}})
}

// ClearParameter implements admin.Configuration.
func (m *Manager) ClearParameter(ctx context.Context, vhost, component, name string) error {
	return m.commit(ctx, &topology.ClearParameter{VHost: vhost, Component: component, Name: name})
}

// Globals implements admin.Configuration.
func (m *Manager) Globals() (shown []admin.Global) {
	for name, value := range m.core.State().Globals() {
		shown = append(shown, admin.Global{Name: name, Value: value})
	}
	return shown
}

// SetGlobal implements admin.Configuration.
func (m *Manager) SetGlobal(ctx context.Context, g admin.Global) (bool, error) {
	return m.put(ctx, &topology.SetGlobal{Name: g.Name, Value: g.Value})
}

// ClearGlobal implements admin.Configuration.
func (m *Manager) ClearGlobal(ctx context.Context, name string) error {
	return m.commit(ctx, &topology.ClearGlobal{Name: name})
}

// Export implements admin.Configuration.
func (m *Manager) Export(vhost string) (json.RawMessage, error) {
	return m.core.Export(vhost, m.ClusterName())
}

// Import implements admin.Configuration.
func (m *Manager) Import(ctx context.Context, vhost string, file []byte, dryRun bool) (admin.ImportReport, error) {
	report, err := m.core.Import(ctx, file, core.ImportOptions{VHost: vhost, DryRun: dryRun})
	return admin.ImportReport{Warnings: orEmpty(report.Warnings), Counts: report.Counts}, failure(err)
}
