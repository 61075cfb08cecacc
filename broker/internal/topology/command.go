package topology

import (
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

const (
	batchVersion  = 1
	resultVersion = 1
)

// kind numbers the commands in the log: add to the end, never reorder.
type kind uint8

const (
	kindChangeLayout kind = iota + 1
	kindSeed
	kindPutVHost
	kindDeleteVHost
	kindProtectVHost
	kindSetVHostLimit
	kindPutUser
	kindDeleteUser
	kindSetUserLimit
	kindSetPermission
	kindClearPermission
	kindSetTopicPermission
	kindClearTopicPermission
	kindSetPolicy
	kindClearPolicy
	kindSetParameter
	kindClearParameter
	kindSetGlobal
	kindClearGlobal
	kindDeclareExchange
	kindDeleteExchange
	kindDeclareQueue
	kindDeleteQueue
	kindPauseQueue
	kindReleaseOwner
	kindBind
	kindUnbind
	// From feature.Safekeeping on.
	kindRaiseLevel
)

func newCommand(k kind) Command {
	switch k {
	case kindChangeLayout:
		return new(ChangeLayout)
	case kindSeed:
		return new(Seed)
	case kindPutVHost:
		return new(PutVHost)
	case kindDeleteVHost:
		return new(DeleteVHost)
	case kindProtectVHost:
		return new(ProtectVHost)
	case kindSetVHostLimit:
		return new(SetVHostLimit)
	case kindPutUser:
		return new(PutUser)
	case kindDeleteUser:
		return new(DeleteUser)
	case kindSetUserLimit:
		return new(SetUserLimit)
	case kindSetPermission:
		return new(SetPermission)
	case kindClearPermission:
		return new(ClearPermission)
	case kindSetTopicPermission:
		return new(SetTopicPermission)
	case kindClearTopicPermission:
		return new(ClearTopicPermission)
	case kindSetPolicy:
		return new(SetPolicy)
	case kindClearPolicy:
		return new(ClearPolicy)
	case kindSetParameter:
		return new(SetParameter)
	case kindClearParameter:
		return new(ClearParameter)
	case kindSetGlobal:
		return new(SetGlobal)
	case kindClearGlobal:
		return new(ClearGlobal)
	case kindDeclareExchange:
		return new(DeclareExchange)
	case kindDeleteExchange:
		return new(DeleteExchange)
	case kindDeclareQueue:
		return new(DeclareQueue)
	case kindDeleteQueue:
		return new(DeleteQueue)
	case kindPauseQueue:
		return new(PauseQueue)
	case kindReleaseOwner:
		return new(ReleaseOwner)
	case kindBind:
		return new(Bind)
	case kindUnbind:
		return new(Unbind)
	case kindRaiseLevel:
		return new(RaiseLevel)
	}
	return nil
}

func (*ChangeLayout) kind() kind         { return kindChangeLayout }
func (*Seed) kind() kind                 { return kindSeed }
func (*PutVHost) kind() kind             { return kindPutVHost }
func (*DeleteVHost) kind() kind          { return kindDeleteVHost }
func (*ProtectVHost) kind() kind         { return kindProtectVHost }
func (*SetVHostLimit) kind() kind        { return kindSetVHostLimit }
func (*PutUser) kind() kind              { return kindPutUser }
func (*DeleteUser) kind() kind           { return kindDeleteUser }
func (*SetUserLimit) kind() kind         { return kindSetUserLimit }
func (*SetPermission) kind() kind        { return kindSetPermission }
func (*ClearPermission) kind() kind      { return kindClearPermission }
func (*SetTopicPermission) kind() kind   { return kindSetTopicPermission }
func (*ClearTopicPermission) kind() kind { return kindClearTopicPermission }
func (*SetPolicy) kind() kind            { return kindSetPolicy }
func (*ClearPolicy) kind() kind          { return kindClearPolicy }
func (*SetParameter) kind() kind         { return kindSetParameter }
func (*ClearParameter) kind() kind       { return kindClearParameter }
func (*SetGlobal) kind() kind            { return kindSetGlobal }
func (*ClearGlobal) kind() kind          { return kindClearGlobal }
func (*DeclareExchange) kind() kind      { return kindDeclareExchange }
func (*DeleteExchange) kind() kind       { return kindDeleteExchange }
func (*DeclareQueue) kind() kind         { return kindDeclareQueue }
func (*DeleteQueue) kind() kind          { return kindDeleteQueue }
func (*PauseQueue) kind() kind           { return kindPauseQueue }
func (*ReleaseOwner) kind() kind         { return kindReleaseOwner }
func (*Bind) kind() kind                 { return kindBind }
func (*Unbind) kind() kind               { return kindUnbind }
func (*RaiseLevel) kind() kind           { return kindRaiseLevel }

// Encode returns a batch as the log holds it:
//
//	version | count | ( kind: 1 | the command's fields )*
func Encode(commands ...Command) []byte {
	c := codec.Coder{Out: codec.AppendUint(codec.AppendUint(nil, batchVersion), uint64(len(commands)))}
	for _, command := range commands {
		c.Out = append(c.Out, byte(command.kind()))
		command.fields(&c)
	}
	return c.Out
}

// Decode reads what Encode wrote, and keeps no reference to it. A replica that
// cannot decode a committed batch must stop rather than skip it.
func Decode(data []byte) ([]Command, error) {
	c := codec.Decoder(data)
	c.In.Version("topology change", batchVersion)
	var commands []Command
	for n := c.In.Count(); n > 0 && !c.Failed(); n-- {
		k := kind(c.In.Byte())
		command := newCommand(k)
		if command == nil {
			c.In.Fail(fmt.Errorf("topology command %d is unknown to this release: %w", k, codec.ErrMalformed))
			break
		}
		command.fields(c)
		commands = append(commands, command)
	}
	c.Require(c.In.Len() == 0)
	if c.Failed() {
		return nil, c.In.Err()
	}
	return commands, nil
}

// Encode returns the result as it travels to the node that proposed the batch:
//
//	version | created | refused | if refused: failed | code | text
func (r Result) Encode() []byte {
	c := codec.Coder{Out: codec.AppendUint(nil, resultVersion)}
	r.fields(&c)
	return c.Out
}

// DecodeResult reads what Result.Encode wrote.
func DecodeResult(data []byte) (result Result, err error) {
	c := codec.Decoder(data)
	c.In.Version("topology result", resultVersion)
	result.fields(c)
	return result, c.In.Err()
}

func (r *Result) fields(c *codec.Coder) {
	refused := r.Err != nil
	if c.Bools(&r.Created, &refused); !refused {
		return
	}
	if r.Err == nil {
		r.Err = new(refusal.Error)
	}
	codec.Ints(c, &r.Failed)
	codec.Ints(c, &r.Err.Kind)
	c.Texts(&r.Err.Text)
}
