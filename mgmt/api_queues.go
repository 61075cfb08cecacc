package mgmt

import (
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

func queueRoutes() []route {
	listParameters := slices.Concat(historyParameters, []string{"disable_stats", "enable_queue_totals"})
	return []route{
		get("queues", management, listQueues, "List queues").pages([]admin.Queue{}).takes(listParameters...),
		get("queues/{vhost}", management, listQueues, "List a virtual host's queues").pages([]admin.Queue{}).takes(listParameters...),
		get("queues/{vhost}/{queue}", management, using(readHistory, showQueue), "Show a queue, with its consumers and effective settings").
			returns(admin.Queue{}).takes(historyParameters...),
		putJSON("queues/{vhost}/{queue}", management, declareQueue, "Declare a queue"),
		remove("queues/{vhost}/{queue}", management, deleteQueue, "Delete a queue and its messages").takes("if-empty", "if-unused"),
	}
}

func listQueues(c *call) (any, error) {
	l, err := c.listing()
	if err != nil {
		return nil, err
	}
	query := admin.QueueQuery{
		Scope: c.scope(), Match: l.match, Sort: l.sort, Reverse: l.reverse, Offset: l.offset(), Limit: l.size,
		NoStats: c.flag("disable_stats") && !c.flag("enable_queue_totals"),
	}
	if query.History, err = readHistory(c); err != nil {
		return nil, err
	}
	page, err := c.service.Queues(c.ctx, query)
	if err != nil {
		return nil, err
	}
	return stream(l, page.Items, page.Total, page.Filtered)
}

func showQueue(c *call, history admin.History) (any, error) {
	return c.service.Queue(c.ctx, c.queue(), history)
}

type queueBody struct {
	Durable    boolean `json:"durable,omitempty"`
	AutoDelete boolean `json:"auto_delete,omitempty"`
	Arguments  table   `json:"arguments,omitempty"`
}

func declareQueue(c *call, body queueBody) (any, error) {
	return saved(c.service.DeclareQueue(c.ctx, c.actor(), admin.QueueSpec{
		Ref: c.queue(), Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Arguments: amqp.Table(body.Arguments),
	}))
}

func deleteQueue(c *call) (any, error) {
	return done(c.service.DeleteQueue(c.ctx, c.actor(), c.queue(), c.flag("if-unused"), c.flag("if-empty")))
}
