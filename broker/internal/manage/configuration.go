package manage

import (
	"context"
	"encoding/json"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// configurationService implements admin.Configuration.
type configurationService struct {
	core *core.Core
	// configuredName is the cluster's name until an operator sets another.
	configuredName string
}

func (svc *configurationService) ClusterName() string {
	return svc.core.State().ClusterName(svc.configuredName)
}

func (svc *configurationService) SetClusterName(ctx context.Context, name string) error {
	return commit(ctx, svc.core, &topology.SetGlobal{Name: topology.ClusterNameGlobal, Value: plainJSON(name)})
}

// plainJSON encodes values that cannot fail to encode.
func plainJSON(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

func (svc *configurationService) Policies(scope admin.Scope, operator bool) (shown []admin.Policy) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		for _, p := range v.Policies(operator) {
			shown = append(shown, admin.Policy{
				VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: admin.ObjectOf(p.Definition),
			})
		}
	}
	return shown
}

func (svc *configurationService) SetPolicy(ctx context.Context, p admin.PolicySpec) (bool, error) {
	return put(ctx, svc.core, &topology.SetPolicy{Policy: topology.Policy{
		VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition, Operator: p.Operator,
	}})
}

func (svc *configurationService) ClearPolicy(ctx context.Context, vhost, name string, operator bool) error {
	return commit(ctx, svc.core, &topology.ClearPolicy{VHost: vhost, Name: name, Operator: operator})
}

// Parameters includes operator policies and the limits of virtual hosts, as in RabbitMQ.
func (svc *configurationService) Parameters(scope admin.Scope) (shown []admin.Parameter) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		for p := range v.Parameters() {
			shown = append(shown, admin.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value})
		}
		if len(v.Limits) > 0 {
			shown = append(shown, admin.Parameter{VHost: v.Name, Component: topology.VHostLimitsComponent, Name: "limits", Value: plainJSON(v.Limits)})
		}
	}
	for _, p := range svc.Policies(scope, true) {
		value := admin.Object{"pattern": p.Pattern, "apply-to": p.ApplyTo, "priority": p.Priority, "definition": p.Definition}
		shown = append(shown, admin.Parameter{VHost: p.VHost, Component: topology.OperatorPolicyComponent, Name: p.Name, Value: plainJSON(value)})
	}
	return shown
}

func (svc *configurationService) SetParameter(ctx context.Context, p admin.Parameter) (bool, error) {
	return put(ctx, svc.core, &topology.SetParameter{Parameter: topology.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value}})
}

func (svc *configurationService) ClearParameter(ctx context.Context, vhost, component, name string) error {
	return commit(ctx, svc.core, &topology.ClearParameter{VHost: vhost, Component: component, Name: name})
}

func (svc *configurationService) Globals() (shown []admin.Global) {
	for name, value := range svc.core.State().Globals() {
		shown = append(shown, admin.Global{Name: name, Value: value})
	}
	return shown
}

func (svc *configurationService) SetGlobal(ctx context.Context, g admin.Global) (bool, error) {
	return put(ctx, svc.core, &topology.SetGlobal{Name: g.Name, Value: g.Value})
}

func (svc *configurationService) ClearGlobal(ctx context.Context, name string) error {
	return commit(ctx, svc.core, &topology.ClearGlobal{Name: name})
}

func (svc *configurationService) Export(vhost string) (json.RawMessage, error) {
	return svc.core.Export(vhost, svc.ClusterName())
}

func (svc *configurationService) Import(ctx context.Context, vhost string, file []byte, dryRun bool) (admin.ImportReport, error) {
	plan, err := svc.core.Import(ctx, file, core.ImportOptions{VHost: vhost, DryRun: dryRun})
	if err != nil {
		return admin.ImportReport{}, failure(err)
	}
	return admin.ImportReport{Warnings: orEmpty(plan.Warnings), Counts: plan.Counts}, nil
}
