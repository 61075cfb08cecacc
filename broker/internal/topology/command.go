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

// kinds holds each type of command under its number in the log. Never change a number.
var kinds = [...]kind{
	1:  kindOf[ChangeLayout](),
	2:  kindOf[Seed](),
	3:  kindOf[PutVHost](),
	4:  kindOf[DeleteVHost](),
	5:  kindOf[ProtectVHost](),
	6:  kindOf[SetVHostLimit](),
	7:  kindOf[PutUser](),
	8:  kindOf[DeleteUser](),
	9:  kindOf[SetUserLimit](),
	10: kindOf[SetPermission](),
	11: kindOf[ClearPermission](),
	12: kindOf[SetTopicPermission](),
	13: kindOf[ClearTopicPermission](),
	14: kindOf[SetPolicy](),
	15: kindOf[ClearPolicy](),
	16: kindOf[SetParameter](),
	17: kindOf[ClearParameter](),
	18: kindOf[SetGlobal](),
	19: kindOf[ClearGlobal](),
	20: kindOf[DeclareExchange](),
	21: kindOf[DeleteExchange](),
	22: kindOf[DeclareQueue](),
	23: kindOf[DeleteQueue](),
	24: kindOf[PauseQueue](),
	25: kindOf[ReleaseOwner](),
	26: kindOf[Bind](),
	27: kindOf[Unbind](),
	// From feature.Safekeeping on.
	28: kindOf[RaiseLevel](),
	29: kindOf[Recover](),
	30: kindOf[Delegate](),
	31: kindOf[ReturnDelegation](),
	32: kindOf[ClaimName](),
}

// kind makes and recognises the commands of one type.
type kind struct {
	create  func() Command
	matches func(Command) bool
}

func kindOf[T any, P interface {
	*T
	Command
}]() kind {
	return kind{
		create: func() Command { return P(new(T)) },
		matches: func(c Command) bool {
			_, ok := c.(P)
			return ok
		},
	}
}

func numberOf(c Command) byte {
	for number, k := range kinds {
		if k.matches != nil && k.matches(c) {
			return byte(number)
		}
	}
	panic(fmt.Sprintf("topology command %T has no number", c))
}

// Encode returns a batch as the log holds it:
//
//	version | count | ( kind: 1 | the command's fields )*
func Encode(commands ...Command) []byte {
	c := codec.Coder{Out: codec.AppendUints(nil, batchVersion, uint64(len(commands)))}
	for _, command := range commands {
		c.Out = append(c.Out, numberOf(command))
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
		number := int(c.In.Byte())
		if number == 0 || number >= len(kinds) {
			c.In.Fail(fmt.Errorf("topology command %d is unknown to this release: %w", number, codec.ErrMalformed))
			break
		}
		command := kinds[number].create()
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
	c.Bools(&r.Created)
	if !c.Present(r.Err != nil) {
		return
	}
	if r.Err == nil {
		r.Err = new(refusal.Error)
	}
	codec.Ints(c, &r.Failed)
	codec.Ints(c, &r.Err.Kind)
	c.Texts(&r.Err.Text)
}
