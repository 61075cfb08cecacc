package topology

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

// Two components of parameters are other things in disguise, as in RabbitMQ.
// SetParameter and ClearParameter understand them, but they are stored, and
// read, as operator policies and as VHost.Limits.
const (
	OperatorPolicyComponent = "operator_policy"
	VHostLimitsComponent    = "vhost-limits"
)

// Parameter is a value that tools keep in a virtual host.
type Parameter struct {
	VHost, Component, Name string
	Value                  json.RawMessage
}

type parameterKey struct{ component, name string }

func (p *Parameter) fields(c *codec.Coder) {
	c.Texts(&p.VHost, &p.Component, &p.Name)
	c.Bytes((*[]byte)(&p.Value))
}

// Parameter returns a parameter, or nil.
func (v *VHost) Parameter(component, name string) *Parameter {
	return v.parameters.At(parameterKey{component, name})
}

// Parameters yields every parameter.
func (v *VHost) Parameters() iter.Seq[*Parameter] { return v.parameters.Values() }

// PluginComponent reports whether parameters of this component configure a
// RabbitMQ plugin that Warren lacks. Storing one would look as if it worked.
func PluginComponent(component string) bool {
	return component == "shovel" || component == "federation" || component == "federation-upstream" || component == "federation-upstream-set"
}

func checkJSON(value json.RawMessage) *refusal.Error {
	if !json.Valid(value) {
		return refuse("the value is missing or is not JSON")
	}
	return checkTextSize("the value", string(value))
}

// SetParameter creates or replaces a parameter.
type SetParameter struct{ Parameter }

func (s *SetParameter) apply(t *txn) *refusal.Error {
	p := s.Parameter
	v, err := t.needVHost(p.VHost)
	if err = cmp.Or(err, checkName("component", p.Component), checkName("parameter", p.Name), checkJSON(p.Value)); err != nil {
		return err
	}
	switch {
	case p.Component == OperatorPolicyComponent:
		policy, err := PolicyFromJSON(p.Value)
		if err != nil {
			return refuse("%s", err)
		}
		policy.VHost, policy.Name, policy.Operator = p.VHost, p.Name, true
		return (&SetPolicy{policy}).apply(t)
	case p.Component == VHostLimitsComponent:
		return t.replaceVHostLimits(v, p.Value)
	case PluginComponent(p.Component):
		return refuse("component %s not found: Warren does not have that plugin", p.Component)
	}
	if t.created = v.Parameter(p.Component, p.Name) == nil; t.created {
		if err := checkRoom("parameters in a vhost", v.parameters.Len(), maxParameters); err != nil {
			return err
		}
	}
	v = t.edit(p.VHost)
	v.parameters = v.parameters.Set(parameterKey{p.Component, p.Name}, &p)
	return nil
}

func (t *txn) replaceVHostLimits(v *VHost, value json.RawMessage) *refusal.Error {
	limits, err := LimitsFromJSON(value)
	if err != nil {
		return refuse("%s", err)
	}
	t.created = len(v.Limits) == 0
	t.edit(v.Name).Limits = nil
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if err := (&SetVHostLimit{v.Name, name, limits[name]}).apply(t); err != nil {
			return err
		}
	}
	return nil
}

// ClearParameter deletes a parameter.
type ClearParameter struct{ VHost, Component, Name string }

func (p *ClearParameter) fields(c *codec.Coder) { c.Texts(&p.VHost, &p.Component, &p.Name) }

func (p *ClearParameter) apply(t *txn) *refusal.Error {
	switch v := t.VHost(p.VHost); {
	case v == nil:
	case p.Component == OperatorPolicyComponent:
		return (&ClearPolicy{VHost: p.VHost, Name: p.Name, Operator: true}).apply(t)
	case p.Component == VHostLimitsComponent:
		t.edit(p.VHost).Limits = nil
	case v.Parameter(p.Component, p.Name) != nil:
		v = t.edit(p.VHost)
		v.parameters = v.parameters.Delete(parameterKey{p.Component, p.Name})
	}
	return nil
}

// SetGlobal creates or replaces a global parameter.
type SetGlobal struct {
	Name  string
	Value json.RawMessage
}

func (s *SetGlobal) fields(c *codec.Coder) {
	c.Texts(&s.Name)
	c.Bytes((*[]byte)(&s.Value))
}

func (s *SetGlobal) apply(t *txn) *refusal.Error {
	if err := cmp.Or(checkName("global parameter", s.Name), checkJSON(s.Value)); err != nil {
		return err
	}
	if t.created = t.globals.At(s.Name) == nil; t.created {
		if err := checkRoom("global parameters", t.globals.Len(), maxParameters); err != nil {
			return err
		}
	}
	t.globals, t.changed = t.globals.Set(s.Name, s.Value), true
	return nil
}

// ClearGlobal deletes a global parameter.
type ClearGlobal struct{ Name string }

func (g *ClearGlobal) fields(c *codec.Coder) { c.Texts(&g.Name) }

func (g *ClearGlobal) apply(t *txn) *refusal.Error {
	if t.globals.At(g.Name) != nil {
		t.globals, t.changed = t.globals.Delete(g.Name), true
	}
	return nil
}
