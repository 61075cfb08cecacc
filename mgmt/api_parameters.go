package mgmt

import (
	"encoding/json"

	"github.com/warrenmq/warren/broker/admin"
)

func parameterRoutes() []route {
	return []route{
		getList("parameters", policymaker, findParameters, "List parameters"),
		getList("parameters/{component}", policymaker, findParameters, "List a component's parameters"),
		getList("parameters/{component}/{vhost}", policymaker, findParameters, "List a component's parameters in a virtual host"),
		getOne("parameters/{component}/{vhost}/{name}", policymaker, findParameters, "Show a parameter"),
		put("parameters/{component}/{vhost}/{name}", policymaker, guardComponent(using(decode[valueBody], setParameter)), "Set a parameter").reads(valueBody{}),
		remove("parameters/{component}/{vhost}/{name}", policymaker, guardComponent(using(one(findParameters), clearParameter)), "Delete a parameter"),
		getList("global-parameters", policymaker, findGlobals, "List global parameters"),
		getOne("global-parameters/{name}", policymaker, findGlobals, "Show a global parameter"),
		putJSON("global-parameters/{name}", administrator, setGlobal, "Set a global parameter"),
		remove("global-parameters/{name}", administrator, using(one(findGlobals), clearGlobal), "Delete a global parameter"),
	}
}

func findParameters(c *call) ([]admin.Parameter, error) {
	return filter(c.service.Parameters(c.scope()), func(p admin.Parameter) bool {
		return c.matches("component", p.Component) && c.matches("name", p.Name)
	}), nil
}

// guardComponent keeps a policymaker from lifting, as parameters, the bounds
// that an administrator has set.
func guardComponent(handle handler) handler {
	return func(c *call) (any, error) {
		if component := c.param("component"); component == "operator_policy" || component == "vhost-limits" {
			if err := c.require(administrator); err != nil {
				return nil, err
			}
		}
		return handle(c)
	}
}

type valueBody struct {
	Value json.RawMessage `json:"value"`
}

func setParameter(c *call, body valueBody) (any, error) {
	return saved(c.service.SetParameter(c.ctx, admin.Parameter{
		VHost: c.param("vhost"), Component: c.param("component"), Name: c.param("name"), Value: body.Value,
	}))
}

func clearParameter(c *call, p admin.Parameter) (any, error) {
	return done(c.service.ClearParameter(c.ctx, p.VHost, p.Component, p.Name))
}

func findGlobals(c *call) ([]admin.Global, error) {
	return filter(c.service.Globals(), func(g admin.Global) bool { return c.matches("name", g.Name) }), nil
}

func setGlobal(c *call, body valueBody) (any, error) {
	return saved(c.service.SetGlobal(c.ctx, admin.Global{Name: c.param("name"), Value: body.Value}))
}

func clearGlobal(c *call, g admin.Global) (any, error) {
	return done(c.service.ClearGlobal(c.ctx, g.Name))
}
