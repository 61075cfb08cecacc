package mgmt

import (
	"encoding/json"

	"github.com/warrenmq/warren/broker/admin"
)

func parameterRoutes() []route {
	many := []admin.Parameter{}
	return []route{
		get("parameters", policymaker, listParameters, "List parameters").returns(many),
		get("parameters/{component}", policymaker, listParameters, "List a component's parameters").returns(many),
		get("parameters/{component}/{vhost}", policymaker, listParameters, "List a component's parameters in a virtual host").returns(many),
		get("parameters/{component}/{vhost}/{name}", policymaker, showParameter, "Show a parameter").returns(admin.Parameter{}),
		put("parameters/{component}/{vhost}/{name}", policymaker, setParameter, "Set a parameter").reads(valueBody{}),
		remove("parameters/{component}/{vhost}/{name}", policymaker, clearParameter, "Delete a parameter"),
		get("global-parameters", policymaker, listGlobals, "List global parameters").returns([]admin.Global{}),
		get("global-parameters/{name}", policymaker, showGlobal, "Show a global parameter").returns(admin.Global{}),
		putJSON("global-parameters/{name}", administrator, setGlobal, "Set a global parameter"),
		remove("global-parameters/{name}", administrator, clearGlobal, "Delete a global parameter"),
	}
}

func (c *call) parameters() []admin.Parameter {
	return filter(c.service.Parameters(c.scope()), func(p admin.Parameter) bool {
		return c.matches("component", p.Component) && c.matches("name", p.Name)
	})
}

func listParameters(c *call) (any, error) { return list(c, c.parameters()) }

func showParameter(c *call) (any, error) { return only(c.parameters()) }

// checkComponent keeps a policymaker from lifting, as parameters, the bounds
// that an administrator has set.
func (c *call) checkComponent() error {
	if component := c.param("component"); component == "operator_policy" || component == "vhost-limits" {
		return c.require(administrator)
	}
	return nil
}

type valueBody struct {
	Value json.RawMessage `json:"value"`
}

func setParameter(c *call) (any, error) {
	if err := c.checkComponent(); err != nil {
		return nil, err
	}
	body, err := decode[valueBody](c)
	if err != nil {
		return nil, err
	}
	return saved(c.service.SetParameter(c.ctx, admin.Parameter{
		VHost: c.param("vhost"), Component: c.param("component"), Name: c.param("name"), Value: body.Value,
	}))
}

func clearParameter(c *call) (any, error) {
	if err := c.checkComponent(); err != nil {
		return nil, err
	}
	if len(c.parameters()) == 0 {
		return nil, admin.ErrNotFound
	}
	return done(c.service.ClearParameter(c.ctx, c.param("vhost"), c.param("component"), c.param("name")))
}

func (c *call) globals() []admin.Global {
	return filter(c.service.Globals(), func(g admin.Global) bool { return c.matches("name", g.Name) })
}

func listGlobals(c *call) (any, error) { return list(c, c.globals()) }

func showGlobal(c *call) (any, error) { return only(c.globals()) }

func setGlobal(c *call, body valueBody) (any, error) {
	return saved(c.service.SetGlobal(c.ctx, admin.Global{Name: c.param("name"), Value: body.Value}))
}

func clearGlobal(c *call) (any, error) {
	if len(c.globals()) == 0 {
		return nil, admin.ErrNotFound
	}
	return done(c.service.ClearGlobal(c.ctx, c.param("name")))
}
