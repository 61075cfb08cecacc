package manage

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/refusal"
)

// routingService implements admin.Routing.
type routingService struct{ core *core.Core }

func showExchange(x *topology.Exchange) admin.Exchange {
	return admin.Exchange{
		Ref: admin.Ref{Name: x.Name, VHost: x.VHost}, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete,
		Internal: x.Internal, Arguments: admin.ObjectOf(x.Arguments), Policy: x.Policy, Alternate: x.Alternate,
	}
}

func (svc *routingService) Exchanges(scope admin.Scope) (shown []admin.Exchange) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		for x := range v.Exchanges() {
			shown = append(shown, showExchange(x))
		}
	}
	return shown
}

func (svc *routingService) Exchange(ref admin.Ref) (admin.Exchange, error) {
	x, err := findExchange(svc.core, ref)
	if err != nil {
		return admin.Exchange{}, err
	}
	return showExchange(x), nil
}

func (svc *routingService) DeclareExchange(ctx context.Context, by admin.Actor, spec admin.ExchangeSpec) (bool, error) {
	if len(spec.Name) > amqp.MaxShortString {
		return false, refusal.Errorf(refusal.Invalid, "an exchange's name has at most %d bytes", amqp.MaxShortString)
	}
	session, err := sessionOf(svc.core, by, spec.VHost)
	if err != nil {
		return false, err
	}
	created, err := session.DeclareExchange(ctx, core.ExchangeSpec{
		Name: spec.Name, Type: spec.Type, Durable: spec.Durable, AutoDelete: spec.AutoDelete, Internal: spec.Internal, Arguments: spec.Arguments,
	})
	return created, failure(err)
}

func (svc *routingService) DeleteExchange(ctx context.Context, by admin.Actor, ref admin.Ref, ifUnused bool) error {
	if _, err := findExchange(svc.core, ref); err != nil {
		return err
	}
	session, err := sessionOf(svc.core, by, ref.VHost)
	if err != nil {
		return err
	}
	return failure(session.DeleteExchange(ctx, ref.Name, ifUnused))
}

func showBinding(vhost string, b *topology.Binding) admin.Binding {
	spec := admin.BindingSpec{VHost: vhost, Source: b.Source, Destination: b.Destination.Name, DestinationType: admin.ToQueue, RoutingKey: b.Key, Table: b.Arguments}
	if b.Destination.Exchange {
		spec.DestinationType = admin.ToExchange
	}
	return admin.Binding{BindingSpec: spec, Arguments: admin.ObjectOf(b.Arguments), PropertiesKey: propertiesKey(b.Key, b.Arguments)}
}

func bindingOf(spec admin.BindingSpec) topology.Binding {
	return topology.Binding{
		Source: spec.Source, Destination: exchange.Destination{Name: spec.Destination, Exchange: spec.DestinationType == admin.ToExchange},
		Key: spec.RoutingKey, Arguments: spec.Table,
	}
}

// showBindings adds the default exchange's bindings to the given queues.
func showBindings(v *topology.VHost, bindings iter.Seq[*topology.Binding], queues ...*topology.Queue) (shown []admin.Binding) {
	for _, q := range queues {
		shown = append(shown, showBinding(v.Name, &topology.Binding{Destination: exchange.Destination{Name: q.Name}, Key: q.Name}))
	}
	for b := range bindings {
		shown = append(shown, showBinding(v.Name, b))
	}
	slices.SortFunc(shown, func(a, b admin.Binding) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination),
			cmp.Compare(a.DestinationType, b.DestinationType), cmp.Compare(a.PropertiesKey, b.PropertiesKey))
	})
	return shown
}

func (svc *routingService) Bindings(scope admin.Scope) (shown []admin.Binding) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		shown = append(shown, showBindings(v, v.Bindings(), slices.Collect(v.Queues())...)...)
	}
	return shown
}

func (svc *routingService) BindingsFrom(source admin.Ref) ([]admin.Binding, error) {
	v := svc.core.State().VHost(source.VHost)
	switch {
	case v == nil || v.Exchange(source.Name) == nil:
		return nil, admin.ErrNotFound
	case source.Name == "":
		return showBindings(v, v.BindingsFrom(""), slices.Collect(v.Queues())...), nil
	}
	return showBindings(v, v.BindingsFrom(source.Name)), nil
}

func (svc *routingService) BindingsTo(destination admin.Ref, kind admin.DestinationType) ([]admin.Binding, error) {
	v, name := svc.core.State().VHost(destination.VHost), destination.Name
	switch {
	case v == nil:
	case kind == admin.ToExchange && v.Exchange(name) != nil:
		return showBindings(v, v.BindingsTo(exchange.Destination{Name: name, Exchange: true})), nil
	case kind == admin.ToQueue && v.Queue(name) != nil:
		return showBindings(v, v.BindingsTo(exchange.Destination{Name: name}), v.Queue(name)), nil
	}
	return nil, admin.ErrNotFound
}

func (svc *routingService) Bind(ctx context.Context, by admin.Actor, b admin.BindingSpec) (string, error) {
	if len(b.RoutingKey) > amqp.MaxShortString {
		return "", refusal.Errorf(refusal.Invalid, "a routing key has at most %d bytes", amqp.MaxShortString)
	}
	session, err := sessionOf(svc.core, by, b.VHost)
	if err != nil {
		return "", err
	}
	return propertiesKey(b.RoutingKey, b.Table), failure(session.Bind(ctx, bindingOf(b)))
}

func (svc *routingService) Unbind(ctx context.Context, by admin.Actor, b admin.BindingSpec) error {
	session, err := sessionOf(svc.core, by, b.VHost)
	if err != nil {
		return err
	}
	return failure(session.Unbind(ctx, bindingOf(b)))
}

func (svc *routingService) TestRoute(by admin.Actor, exchange admin.Ref, key string, headers amqp.Table) (admin.RouteTest, error) {
	session, err := sessionOf(svc.core, by, exchange.VHost)
	if err != nil {
		return admin.RouteTest{}, err
	}
	e, err := session.Explain(exchange.Name, key, headers)
	test := admin.RouteTest{Routed: len(e.Queues) > 0, Queues: orEmpty(e.Queues), Bindings: []admin.Binding{}, Steps: []admin.RouteStep{}}
	for _, step := range e.Steps {
		shown := admin.RouteStep{Exchange: step.Exchange, Action: "alternate", Alternate: step.Alternate}
		if step.Binding != nil {
			shown.Action, shown.Binding = "binding", new(showBinding(exchange.VHost, step.Binding))
			test.Bindings = append(test.Bindings, *shown.Binding)
		} else if step.Delayed {
			shown.Action = "delay"
		}
		test.Steps = append(test.Steps, shown)
	}
	return test, err
}
