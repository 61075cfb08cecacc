package topology

import (
	"cmp"
	"iter"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/internal/refusal"
)

// Binding leads from an exchange to a queue or another exchange. The default
// exchange's are implied, and never stored.
type Binding = exchange.Binding

func bindingFields(b *Binding, c *codec.Coder) {
	c.Texts(&b.Source, &b.Destination.Name, &b.Key)
	c.Bools(&b.Destination.Exchange)
	codeTable(c, &b.Arguments)
}

// Bindings yields every binding.
func (v *VHost) Bindings() iter.Seq[*Binding] {
	return func(yield func(*Binding) bool) {
		for x := range v.Exchanges() {
			for b := range x.Routes.Bindings() {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// BindingsFrom yields the bindings that leave an exchange.
func (v *VHost) BindingsFrom(source string) iter.Seq[*Binding] {
	if x := v.Exchange(source); x != nil {
		return x.Routes.Bindings()
	}
	return func(func(*Binding) bool) {}
}

// BindingsTo yields the bindings that reach a destination.
func (v *VHost) BindingsTo(d exchange.Destination) iter.Seq[*Binding] {
	return func(yield func(*Binding) bool) {
		for b := range v.incoming.At(d).All() {
			if !yield(b) {
				return
			}
		}
	}
}

func touchesDefaultExchange(b *Binding) bool {
	return b.Source == "" || b.Destination == exchange.Destination{Exchange: true}
}

// Bind adds a binding.
type Bind struct {
	VHost string
	Binding
}

func (b *Bind) fields(c *codec.Coder) {
	c.Texts(&b.VHost)
	bindingFields(&b.Binding, c)
}

func (b *Bind) apply(t *txn) *refusal.Error {
	v, err := t.needVHost(b.VHost)
	if err != nil {
		return err
	}
	source, to := v.Exchange(b.Source), b.Destination
	switch {
	case touchesDefaultExchange(&b.Binding):
		return DefaultExchangeRefusal()
	case source == nil:
		return NoExchange(b.VHost, b.Source)
	case to.Exchange && v.Exchange(to.Name) == nil:
		return NoExchange(b.VHost, to.Name)
	case !to.Exchange && v.Queue(to.Name) == nil:
		return NoQueue(b.VHost, to.Name)
	case len(b.Key) > amqp.MaxShortString:
		return refuse("binding key '%.40s...' is longer than %d bytes", b.Key, amqp.MaxShortString)
	case source.Routes.Find(b.Binding) != nil:
		return nil
	}
	if err := cmp.Or(checkArgumentSize(b.Arguments), checkRoom("bindings in a vhost", v.bindingCount, maxBindings)); err != nil {
		return err
	}
	t.created = true
	return t.edit(b.VHost).bind(t.draft, source, b.Binding)
}

// bind, like the other methods that write, is only for a txn's private copy.
func (v *VHost) bind(d *pmap.Draft, source *Exchange, b Binding) (err *refusal.Error) {
	b.Source, b.Arguments = source.Name, b.Arguments.Sorted()
	x := *source
	if x.Routes, err = x.Routes.Bind(b); err != nil {
		return err
	}
	v.exchanges = v.exchanges.Set(x.Name, &x)
	v.incoming = addTo(d, v.incoming, b.Destination, x.Routes.Find(b))
	v.bindingCount++
	return nil
}

// Unbind removes a binding.
type Unbind Bind

func (u *Unbind) fields(c *codec.Coder) { (*Bind)(u).fields(c) }

func (u *Unbind) apply(t *txn) *refusal.Error {
	v, err := t.needVHost(u.VHost)
	if err != nil {
		return err
	}
	if touchesDefaultExchange(&u.Binding) {
		return DefaultExchangeRefusal()
	}
	if source := v.Exchange(u.Source); source != nil {
		if b := source.Routes.Find(u.Binding); b != nil && t.edit(u.VHost).unbind(b) {
			t.deleteExchanges(u.VHost, u.Source)
		}
	}
	return nil
}

// unbind removes a stored binding, and reports whether its source is an
// auto-delete exchange that must now go.
func (v *VHost) unbind(b *Binding) bool {
	x := *v.Exchange(b.Source)
	x.Routes = x.Routes.Unbind(*b)
	v.exchanges = v.exchanges.Set(x.Name, &x)
	v.incoming = removeFrom(v.incoming, b.Destination, b)
	v.bindingCount--
	return x.AutoDelete && x.Routes.Len() == 0
}

// unbindAll removes the bindings to d, and returns the exchanges that must now go.
func (v *VHost) unbindAll(d exchange.Destination) (unused []string) {
	for b := range v.incoming.At(d).All() {
		if v.unbind(b) {
			unused = append(unused, b.Source)
		}
	}
	return unused
}
