package mgmt

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func policyRoutes() []route {
	return []route{
		getList("policies", management, findPolicies, "List policies"),
		getList("policies/{vhost}", management, findPolicies, "List a virtual host's policies"),
		getOne("policies/{vhost}/{policy}", management, findPolicies, "Show a policy"),
		putJSON("policies/{vhost}/{policy}", policymaker, setPolicy, "Set a policy"),
		remove("policies/{vhost}/{policy}", policymaker, using(one(findPolicies), clearPolicy), "Delete a policy"),
		getList("operator-policies", management, findPolicies, "List operator policies"),
		getList("operator-policies/{vhost}", management, findPolicies, "List a virtual host's operator policies"),
		getOne("operator-policies/{vhost}/{policy}", management, findPolicies, "Show an operator policy"),
		putJSON("operator-policies/{vhost}/{policy}", administrator, setPolicy, "Set an operator policy"),
		remove("operator-policies/{vhost}/{policy}", administrator, using(one(findPolicies), clearPolicy), "Delete an operator policy"),
	}
}

func (c *call) aboutOperatorPolicies() bool { return c.segments[0] == "operator-policies" }

func findPolicies(c *call) ([]admin.Policy, error) {
	return filter(c.service.Policies(c.scope(), c.aboutOperatorPolicies()), func(p admin.Policy) bool { return c.matches("policy", p.Name) }), nil
}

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

func clearPolicy(c *call, p admin.Policy) (any, error) {
	return done(c.service.ClearPolicy(c.ctx, p.VHost, p.Name, c.aboutOperatorPolicies()))
}
