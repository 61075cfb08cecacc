package mgmt

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func bindingRoutes() []route {
	routes := []route{
		getList("bindings", management, findBindings, "List bindings").asHeavy(),
		getList("bindings/{vhost}", management, findBindings, "List a virtual host's bindings").asHeavy(),
		getList("queues/{vhost}/{queue}/bindings", management, findBindingsTo, "List the bindings that lead to a queue"),
		getList("exchanges/{vhost}/{destination}/bindings/destination", management, findBindingsTo, "List the bindings that lead to an exchange"),
		getList("exchanges/{vhost}/{exchange}/bindings/source", management, findBindingsFrom, "List the bindings that lead from an exchange"),
	}
	for _, to := range []struct{ path, noun string }{{"q/{queue}", "a queue"}, {"e/{destination}", "another exchange"}} {
		between, ends := "bindings/{vhost}/e/{exchange}/"+to.path, " from an exchange to "+to.noun
		routes = append(routes,
			getList(between, management, findBindingsBetween, "List the bindings"+ends),
			postJSON(between, management, bind, "Add a binding"+ends).answers(201),
			getOne(between+"/{properties_key}", management, findBindingsBetween, "Show a binding"+ends),
			remove(between+"/{properties_key}", management, using(one(findBindingsBetween), unbind), "Remove a binding"+ends),
		)
	}
	return routes
}

// destination is the end that the path's bindings lead to.
func (c *call) destination() (admin.Ref, admin.DestinationType) {
	if _, named := c.lookup("queue"); named {
		return c.queue(), admin.ToQueue
	}
	return c.exchange("destination"), admin.ToExchange
}

func findBindings(c *call) ([]admin.Binding, error) { return c.service.Bindings(c.scope()), nil }

func findBindingsFrom(c *call) ([]admin.Binding, error) {
	return c.service.BindingsFrom(c.exchange("exchange"))
}

func findBindingsTo(c *call) ([]admin.Binding, error) { return c.service.BindingsTo(c.destination()) }

// findBindingsBetween finds none if either end is missing.
func findBindingsBetween(c *call) ([]admin.Binding, error) {
	bindings, _ := c.service.BindingsTo(c.destination())
	source := c.exchange("exchange").Name
	return filter(bindings, func(b admin.Binding) bool {
		return b.Source == source && c.matches("properties_key", b.PropertiesKey)
	}), nil
}

type bindingBody struct {
	RoutingKey string `json:"routing_key,omitempty"`
	Arguments  table  `json:"arguments,omitempty"`
}

func bind(c *call, body bindingBody) (any, error) {
	destination, kind := c.destination()
	key, err := c.service.Bind(c.ctx, c.actor(), admin.BindingSpec{
		VHost: destination.VHost, Source: c.exchange("exchange").Name, Destination: destination.Name,
		DestinationType: kind, RoutingKey: body.RoutingKey, Table: amqp.Table(body.Arguments),
	})
	if err != nil {
		return nil, err
	}
	c.w.Header().Set("Location", escapeSegment(destination.Name)+"/"+escapeSegment(key))
	return status(http.StatusCreated), nil
}

// escapeSegment gives text that reads the same whether a client unescapes it as
// a path or as a query.
func escapeSegment(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func unbind(c *call, b admin.Binding) (any, error) {
	return done(c.service.Unbind(c.ctx, c.actor(), b.BindingSpec))
}
