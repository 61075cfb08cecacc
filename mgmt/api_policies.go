package mgmt

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func policyRoutes() []route {
	many := []admin.Policy{}
	return []route{
		get("policies", management, listPolicies, "List policies").returns(many),
		get("policies/{vhost}", management, listPolicies, "List a virtual host's policies").returns(many),
		get("policies/{vhost}/{policy}", management, showPolicy, "Show a policy").returns(admin.Policy{}),
		putJSON("policies/{vhost}/{policy}", policymaker, setPolicy, "Set a policy"),
		remove("policies/{vhost}/{policy}", policymaker, clearPolicy, "Delete a policy"),
		get("operator-policies", management, listPolicies, "List operator policies").returns(many),
		get("operator-policies/{vhost}", management, listPolicies, "List a virtual host's operator policies").returns(many),
		get("operator-policies/{vhost}/{policy}", management, showPolicy, "Show an operator policy").returns(admin.Policy{}),
		putJSON("operator-policies/{vhost}/{policy}", administrator, setPolicy, "Set an operator policy"),
		remove("operator-policies/{vhost}/{policy}", administrator, clearPolicy, "Delete an operator policy"),
	}
}

func (c *call) aboutOperatorPolicies() bool { return c.segments[0] == "operator-policies" }

func (c *call) policies() []admin.Policy {
	return filter(c.service.Policies(c.scope(), c.aboutOperatorPolicies()), func(p admin.Policy) bool { return c.matches("policy", p.Name) })
}

func listPolicies(c *call) (any, error) { return list(c, c.policies()) }

func showPolicy(c *call) (any, error) { return only(c.policies()) }

type policyBody struct {
	Pattern    *string `json:"pattern"`
	Definition table   `json:"definition"`
	Priority   integer `json:"priority,omitempty"`
	ApplyTo    string  `json:"apply-to,omitempty"`
}

func setPolicy(c *call, body policyBody) (any, error) {
	return saved(c.service.SetPolicy(c.ctx, admin.PolicySpec{
		VHost: c.param("vhost"), Name: c.param("policy"), Operator: c.aboutOperatorPolicies(),
		Pattern: *body.Pattern, ApplyTo: cmp.Or(body.ApplyTo, "all"), Priority: int64(body.Priority), Definition: amqp.Table(body.Definition),
	}))
}

func clearPolicy(c *call) (any, error) {
	if len(c.policies()) == 0 {
		return nil, admin.ErrNotFound
	}
	return done(c.service.ClearPolicy(c.ctx, c.param("vhost"), c.param("policy"), c.aboutOperatorPolicies()))
}
