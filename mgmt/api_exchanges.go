package mgmt

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func exchangeRoutes() []route {
	return []route{
		get("exchanges", management, listExchanges, "List exchanges").pages([]admin.Exchange{}).takes("disable_stats"),
		get("exchanges/{vhost}", management, listExchanges, "List a virtual host's exchanges").pages([]admin.Exchange{}).takes("disable_stats"),
		getOne("exchanges/{vhost}/{exchange}", management, findExchange, "Show an exchange"),
		putJSON("exchanges/{vhost}/{exchange}", management, declareExchange, "Declare an exchange"),
		remove("exchanges/{vhost}/{exchange}", management, deleteExchange, "Delete an exchange and its bindings").takes("if-unused"),
	}
}

func listExchanges(c *call) (any, error) {
	return listWith(c, c.service.Exchanges(c.scope()), func(exchanges []admin.Exchange) { c.service.AddExchangeStats(c.ctx, exchanges) })
}

func findExchange(c *call) ([]admin.Exchange, error) {
	exchange, err := c.service.Exchange(c.exchange("exchange"))
	if err != nil {
		return nil, err
	}
	found := []admin.Exchange{exchange}
	c.service.AddExchangeStats(c.ctx, found)
	return found, nil
}

type exchangeBody struct {
	Type       string  `json:"type,omitempty"`
	Durable    boolean `json:"durable,omitempty"`
	AutoDelete boolean `json:"auto_delete,omitempty"`
	Internal   boolean `json:"internal,omitempty"`
	Arguments  table   `json:"arguments,omitempty"`
}

func declareExchange(c *call, body exchangeBody) (any, error) {
	return saved(c.service.DeclareExchange(c.ctx, c.actor(), admin.ExchangeSpec{
		Ref: c.exchange("exchange"), Type: cmp.Or(body.Type, "direct"), Arguments: amqp.Table(body.Arguments),
		Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Internal: bool(body.Internal),
	}))
}

func deleteExchange(c *call) (any, error) {
	return done(c.service.DeleteExchange(c.ctx, c.actor(), c.exchange("exchange"), c.flag("if-unused")))
}
