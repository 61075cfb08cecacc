package queue

import "github.com/warrenmq/warren/internal/codec"

// names is a number for each of a stream's publisher references, or for each of its readers.
type names struct {
	values map[string]uint64
	saving *codec.MapCapture[string, uint64]
}

func (n *names) set(name string, value uint64) {
	n.saving.BeforeChange(name)
	setName(&n.values, name, value)
}

func setName(values *map[string]uint64, name string, value uint64) {
	if *values == nil {
		*values = map[string]uint64{}
	}
	(*values)[name] = value
}

func (n *names) code(c *codec.Coder) {
	codec.Map(c, &n.values, &n.saving, func(c *codec.Coder, name string, value uint64) (string, uint64) {
		c.Texts(&name)
		codec.Uints(c, &value)
		return name, value
	})
}
