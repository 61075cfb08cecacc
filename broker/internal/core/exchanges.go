package core

import (
	"context"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/refusal"
)

// ExchangeSpec is an exchange.declare.
type ExchangeSpec struct {
	Name, Type                             string
	Passive, Durable, AutoDelete, Internal bool
	Arguments                              amqp.Table
}

// DeclareExchange creates an exchange, or checks an existing one.
func (s *Session) DeclareExchange(ctx context.Context, spec ExchangeSpec) (created bool, err error) {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return false, err
	}
	v, err := s.view()
	if err != nil {
		return false, err
	}
	name := cleanName(spec.Name)
	if name == "" {
		return false, topology.DefaultExchangeRefusal()
	}
	exists := v.host.Exchange(name) != nil
	if spec.Passive {
		if err = v.checkExchange(name, Configure, Write, Read); err == nil && !exists {
			err = topology.NoExchange(s.vhost, name)
		}
		return false, err
	}
	if err = v.checkExchange(name, Configure); err == nil && !exists {
		err = v.checkDiversion(v.checkExchange, name, spec.Arguments, "alternate-exchange")
	}
	if err != nil {
		return false, err
	}
	result, err := s.core.declare(ctx, &topology.DeclareExchange{
		VHost: s.vhost, Name: name, Type: spec.Type, Durable: spec.Durable, AutoDelete: spec.AutoDelete,
		Internal: spec.Internal, Arguments: spec.Arguments, Origin: s.core.cluster.Self(),
	})
	return result.Created, err
}

// DeleteExchange deletes an exchange, if it exists.
func (s *Session) DeleteExchange(ctx context.Context, name string, ifUnused bool) error {
	name = cleanName(name)
	if err := s.CheckExchange(name, Configure); err != nil {
		return err
	}
	_, err := s.core.Commit(ctx, &topology.DeleteExchange{VHost: s.vhost, Name: name, IfUnused: ifUnused})
	return err
}

// Bind adds a binding. When it returns, every node routes by it.
func (s *Session) Bind(ctx context.Context, b topology.Binding) error {
	if err := s.checkBinding(ctx, &b); err != nil {
		return err
	}
	if !b.Destination.Exchange && IsReplyAddress(b.Destination.Name+".") {
		return refusal.Errorf(refusal.Forbidden, "cannot bind the direct reply-to queue '%s'", b.Destination.Name)
	}
	_, err := s.core.Commit(ctx, &topology.Bind{VHost: s.vhost, Binding: b})
	return err
}

// Unbind removes a binding, if it exists.
func (s *Session) Unbind(ctx context.Context, b topology.Binding) error {
	if err := s.checkBinding(ctx, &b); err != nil {
		return err
	}
	_, err := s.core.Commit(ctx, &topology.Unbind{VHost: s.vhost, Binding: b})
	return err
}

// checkBinding also cleans the binding's names.
func (s *Session) checkBinding(ctx context.Context, b *topology.Binding) error {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return err
	}
	b.Source, b.Destination.Name = cleanName(b.Source), cleanName(b.Destination.Name)
	v, err := s.view()
	if err != nil {
		return err
	}
	checkDestination := v.checkQueue
	if b.Destination.Exchange {
		checkDestination = v.checkExchange
	}
	if err := checkDestination(b.Destination.Name, Write); err != nil {
		return err
	}
	if err := v.checkExchange(b.Source, Read); err != nil {
		return err
	}
	if p := v.topicPermission(v.host.Exchange(b.Source)); p != nil {
		if err := v.checkTopic(p, b.Source, Read, b.Key); err != nil {
			return err
		}
	}
	if b.Destination.Exchange {
		return nil
	}
	return s.checkOwner(v.host.Queue(b.Destination.Name))
}

// topicPermission returns what restricts the user's keys on x, or nil.
func (v view) topicPermission(x *topology.Exchange) auth.Permission {
	if x == nil || x.Routes.RoutesAs() != exchange.Topic {
		return nil
	}
	return v.session.principal.TopicPermission(v.state, v.host.Name, x.Name)
}
