package topology

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

const alternateExchange = "alternate-exchange"

// Exchange is an exchange and the bindings that leave it.
type Exchange struct {
	VHost, Name, Type             string
	Durable, AutoDelete, Internal bool
	Arguments                     amqp.Table
	Policy                        string
	// Alternate, from the argument or the policy, counts only with HasAlternate:
	// the empty name is the default exchange.
	Alternate    string
	HasAlternate bool
	// DelayQueue is the hidden queue in which an x-delayed-message exchange's messages wait.
	DelayQueue wire.ID
	Routes     *exchange.Table
}

func (x *Exchange) fields(c *codec.Coder) {
	c.Texts(&x.Name, &x.Type, &x.Policy, &x.Alternate)
	c.Bools(&x.Durable, &x.AutoDelete, &x.Internal, &x.HasAlternate)
	codeTable(c, &x.Arguments)
	codec.Ints(c, &x.DelayQueue)
}

// String names the exchange as error texts do.
func (x *Exchange) String() string { return DescribeExchange(x.VHost, x.Name) }

// Reserved reports whether only the broker may create something with this name.
func Reserved(name string) bool { return strings.HasPrefix(name, "amq.") }

func (v *VHost) addBuiltInExchanges() (err *refusal.Error) {
	for _, x := range []*Exchange{
		{Name: "", Type: exchange.Direct},
		{Name: "amq.direct", Type: exchange.Direct},
		{Name: "amq.fanout", Type: exchange.Fanout},
		{Name: "amq.topic", Type: exchange.Topic},
		{Name: "amq.headers", Type: exchange.Headers},
		{Name: "amq.match", Type: exchange.Headers},
		{Name: "amq.rabbitmq.trace", Type: exchange.Topic, Internal: true},
	} {
		x.VHost, x.Durable = v.Name, true
		if x.Routes, err = exchange.New(x.Type, nil); err != nil {
			return err
		}
		v.exchanges = v.exchanges.Set(x.Name, x)
	}
	return nil
}

// DefaultExchangeRefusal is the answer to declaring, deleting or binding the
// default exchange.
func DefaultExchangeRefusal() *refusal.Error {
	return refusal.Errorf(refusal.Forbidden, "operation not permitted on the default exchange")
}

// DeclareExchange creates an exchange, or checks that the existing one is equivalent.
type DeclareExchange struct {
	VHost, Name, Type             string
	Durable, AutoDelete, Internal bool
	Arguments                     amqp.Table
	Origin                        NodeID // The declaring node.
}

func (d *DeclareExchange) fields(c *codec.Coder) {
	c.Texts(&d.VHost, &d.Name, &d.Type)
	c.Bools(&d.Durable, &d.AutoDelete, &d.Internal)
	codeTable(c, &d.Arguments)
	codec.Ints(c, &d.Origin)
}

func (d *DeclareExchange) apply(t *txn) *refusal.Error {
	v, err := t.needVHost(d.VHost)
	if err != nil {
		return err
	}
	if d.Name == "" {
		return DefaultExchangeRefusal()
	}
	old := v.Exchange(d.Name)
	if old != nil && old.Type == d.Type {
		return d.compare(old)
	}
	x := &Exchange{VHost: d.VHost, Name: d.Name, Type: d.Type, Durable: d.Durable, AutoDelete: d.AutoDelete, Internal: d.Internal, Arguments: d.Arguments.Sorted()}
	if x.Routes, err = exchange.New(d.Type, d.Arguments); err != nil {
		return err
	}
	if old != nil {
		return d.compare(old)
	}
	if Reserved(d.Name) {
		return refusal.Errorf(refusal.Forbidden, "exchange name '%s' contains reserved prefix 'amq.*'", d.Name)
	}
	err = cmp.Or(checkName("exchange", d.Name), checkArgumentSize(d.Arguments), checkExchangeArgument(x, d.Arguments, alternateExchange),
		checkRoom("exchanges in a vhost", v.ExchangeCount(), maxExchanges))
	if err != nil {
		return err
	}
	if d.Type == exchange.Delayed {
		delayQueue := &Queue{VHost: d.VHost, Name: d.Name, Type: Quorum, Durable: true, DelayQueue: true, level: t.FeatureLevel()}
		t.addQueue(delayQueue, Placement{Replicated: true, Origin: d.Origin})
		x.DelayQueue = delayQueue.ID
	}
	x.follow(t.policyFor(v.policies, d.Name, exchanges))
	t.putExchange(x)
	t.created = true
	return nil
}

func (d *DeclareExchange) compare(x *Exchange) *refusal.Error {
	return cmp.Or(
		sameProperty(x, "type", d.Type, x.Type),
		sameProperty(x, "durable", d.Durable, x.Durable),
		sameProperty(x, "auto_delete", d.AutoDelete, x.AutoDelete),
		sameProperty(x, "internal", d.Internal, x.Internal),
		sameArgument(x, alternateExchange, d.Arguments, x.Arguments),
	)
}

// follow sets what depends on the policy, which may be nil.
func (x *Exchange) follow(p *Policy) {
	x.Policy = p.name()
	alternate, given := x.Arguments.Get(alternateExchange)
	if !given {
		alternate, _ = p.value(alternateExchange)
	}
	x.Alternate, x.HasAlternate = alternate.Text()
}

func (t *txn) putExchange(x *Exchange) {
	v := t.edit(x.VHost)
	v.exchanges = v.exchanges.Set(x.Name, x)
}

// DeleteExchange deletes an exchange and its bindings in both directions.
type DeleteExchange struct {
	VHost, Name string
	IfUnused    bool
}

func (d *DeleteExchange) fields(c *codec.Coder) {
	c.Texts(&d.VHost, &d.Name)
	c.Bools(&d.IfUnused)
}

func (d *DeleteExchange) apply(t *txn) *refusal.Error {
	v, err := t.needVHost(d.VHost)
	switch {
	case err != nil:
		return err
	case d.Name == "":
		return DefaultExchangeRefusal()
	case Reserved(d.Name):
		return refusal.Errorf(refusal.Forbidden, "deletion of system %s not allowed", DescribeExchange(d.VHost, d.Name))
	}
	x := v.Exchange(d.Name)
	if x != nil && d.IfUnused && x.Routes.Len() > 0 {
		return refuse("%s in use", x)
	}
	t.deleteExchanges(d.VHost, d.Name)
	return nil
}

// deleteExchanges also deletes the auto-delete exchanges that this leaves without
// bindings. It loops rather than recurses, as a client chooses the chain's length.
func (t *txn) deleteExchanges(vhost string, names ...string) {
	for i := 0; i < len(names); i++ {
		x := t.VHost(vhost).Exchange(names[i])
		if x == nil {
			continue
		}
		v := t.edit(vhost)
		for b := range x.Routes.Bindings() {
			v.incoming = removeFrom(v.incoming, b.Destination, b)
			v.bindingCount--
		}
		v.exchanges = v.exchanges.Delete(x.Name)
		t.forgetDelayQueue(x)
		names = append(names, v.unbindAll(exchange.Destination{Name: x.Name, Exchange: true})...)
	}
}

func (t *txn) forgetDelayQueue(x *Exchange) {
	if delayQueue := t.QueueByID(x.DelayQueue); delayQueue != nil {
		t.forgetQueue(delayQueue)
	}
}
