package mgmt

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func bindingRoutes() []route {
	many := []admin.Binding{}
	routes := []route{
		get("bindings", management, listBindings, "List bindings").returns(many).asHeavy(),
		get("bindings/{vhost}", management, listBindings, "List a virtual host's bindings").returns(many).asHeavy(),
		get("queues/{vhost}/{queue}/bindings", management, listBindingsTo, "List the bindings that lead to a queue").returns(many),
		get("exchanges/{vhost}/{destination}/bindings/destination", management, listBindingsTo, "List the bindings that lead to an exchange").returns(many),
		get("exchanges/{vhost}/{exchange}/bindings/source", management, listBindingsFrom, "List the bindings that lead from an exchange").returns(many),
	}
	for _, to := range []struct{ path, noun string }{{"q/{queue}", "a queue"}, {"e/{destination}", "another exchange"}} {
		between, ends := "bindings/{vhost}/e/{exchange}/"+to.path, " from an exchange to "+to.noun
		routes = append(routes,
			get(between, management, listBindingsBetween, "List the bindings"+ends).returns(many),
			postJSON(between, management, bind, "Add a binding"+ends).answers(201),
			get(between+"/{properties_key}", management, showBinding, "Show a binding"+ends).returns(admin.Binding{}),
			remove(between+"/{properties_key}", management, unbind, "Remove a binding"+ends),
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

func listBindings(c *call) (any, error) { return list(c, c.service.Bindings(c.scope())) }

func listBindingsFrom(c *call) (any, error) {
	bindings, err := c.service.BindingsFrom(c.exchange("exchange"))
	if err != nil {
		return nil, err
	}
	return list(c, bindings)
}

func listBindingsTo(c *call) (any, error) {
	bindings, err := c.service.BindingsTo(c.destination())
	if err != nil {
		return nil, err
	}
	return list(c, bindings)
}

// bindingsBetween is empty if either end is missing.
func (c *call) bindingsBetween() []admin.Binding {
	bindings, _ := c.service.BindingsTo(c.destination())
	source := c.exchange("exchange").Name
	return filter(bindings, func(b admin.Binding) bool {
		return b.Source == source && c.matches("properties_key", b.PropertiesKey)
	})
}

func listBindingsBetween(c *call) (any, error) { return list(c, c.bindingsBetween()) }

func showBinding(c *call) (any, error) { return only(c.bindingsBetween()) }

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

func unbind(c *call) (any, error) {
	found := c.bindingsBetween()
	if len(found) == 0 {
		return nil, admin.ErrNotFound
	}
	return done(c.service.Unbind(c.ctx, c.actor(), found[0].BindingSpec))
}
