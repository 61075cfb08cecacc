package core

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/refusal"
)

const partitionOrder = "x-stream-partition-order"

// ErrSuperStreamExists says that the name of a super stream, or of a partition, is taken.
var ErrSuperStreamExists = errors.New("the super stream or one of its partitions exists already")

// SuperStream is a direct exchange and the streams that are bound to it, in order.
type SuperStream struct {
	Name             string
	Partitions, Keys []string
	Arguments        amqp.Table // Of each partition.
}

// checkStreamName refuses the names that an AMQP declare would replace or edit, and
// reserved ones.
func checkStreamName(name string) error {
	if name == "" || name != cleanName(name) || topology.Reserved(name) || len(name) > amqp.MaxShortString {
		return refusal.Errorf(refusal.Invalid,
			"invalid name %.64q: a stream's name has 1 to %d bytes and no line break, and does not start with 'amq.'", name, amqp.MaxShortString)
	}
	return nil
}

// CreateSuperStream creates the exchange, the streams and the bindings, or none of them.
func (s *Session) CreateSuperStream(ctx context.Context, spec SuperStream) error {
	count := len(spec.Partitions)
	if count == 0 || count > admin.MaxPartitions || count != len(spec.Keys) || count != len(slices.Compact(slices.Sorted(slices.Values(spec.Partitions)))) {
		return refusal.Errorf(refusal.Invalid, "a super stream has 1 to %d distinct partitions, and one binding key for each", admin.MaxPartitions)
	}
	v, err := s.view()
	if err != nil {
		return err
	}
	if err := cmp.Or(checkStreamName(spec.Name), v.checkExchange(spec.Name, Configure), v.checkExchange(spec.Name, Read)); err != nil {
		return err
	}
	self, taken := s.core.cluster.Self(), v.host.Exchange(spec.Name) != nil
	commands := []topology.Command{&topology.DeclareExchange{
		VHost: s.vhost, Name: spec.Name, Type: "direct", Durable: true, Origin: self,
		Arguments: amqp.Table{{Name: "x-super-stream", Value: amqp.Bool(true)}},
	}}
	arguments := asStream(spec.Arguments)
	for i, name := range spec.Partitions {
		if err := cmp.Or(checkStreamName(name), v.checkQueue(name, Configure), v.checkQueue(name, Write)); err != nil {
			return err
		}
		taken = taken || v.host.Queue(name) != nil
		commands = append(commands,
			&topology.DeclareQueue{VHost: s.vhost, Name: name, Durable: true, Arguments: arguments, Origin: self},
			&topology.Bind{VHost: s.vhost, Binding: topology.Binding{
				Source: spec.Name, Destination: exchange.Destination{Name: name}, Key: spec.Keys[i],
				Arguments: amqp.Table{{Name: partitionOrder, Value: amqp.Int64(int64(i))}},
			}})
	}
	if taken {
		return ErrSuperStreamExists
	}
	_, err = s.core.Commit(ctx, commands...)
	return err
}

// DeleteSuperStream deletes the exchange and the streams that are bound to it.
func (s *Session) DeleteSuperStream(ctx context.Context, name string) error {
	v, err := s.view()
	if err != nil {
		return err
	}
	if err := v.checkExchange(name, Configure); err != nil {
		return err
	}
	partitions, err := v.partitions(name)
	if err != nil {
		return err
	}
	commands := []topology.Command{&topology.DeleteExchange{VHost: s.vhost, Name: name}}
	for _, partition := range partitions {
		if err := v.checkQueue(partition, Configure); err != nil {
			return err
		}
		commands = append(commands, &topology.DeleteQueue{ID: v.host.Queue(partition).ID})
	}
	_, err = s.core.Commit(ctx, commands...)
	return err
}

// Partitions lists the streams that are bound to an exchange, in their order. It
// checks no permission.
func (s *Session) Partitions(name string) ([]string, error) {
	v, err := s.view()
	if err != nil {
		return nil, err
	}
	return v.partitions(name)
}

func (v view) partitions(name string) (names []string, err error) {
	if v.host.Exchange(name) == nil {
		return nil, topology.NoExchange(v.host.Name, name)
	}
	places := map[string]int64{}
	for b := range v.host.BindingsFrom(name) {
		q := v.host.Queue(b.Destination.Name)
		if b.Destination.Exchange || q == nil || q.Type != topology.Stream {
			continue
		}
		order, _ := b.Arguments.Get(partitionOrder)
		place, given := order.Int()
		if !given {
			place = math.MaxInt64
		}
		if earlier, seen := places[q.Name]; seen {
			place = min(place, earlier)
		} else {
			names = append(names, q.Name)
		}
		places[q.Name] = place
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(places[a], places[b]), cmp.Compare(a, b)) })
	return names, nil
}
