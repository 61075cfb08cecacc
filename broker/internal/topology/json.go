package topology

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp"
)

// TableFromJSON converts a JSON object. Nothing at all, null and [], which is how
// RabbitMQ sometimes writes an empty object, give an empty table.
func TableFromJSON(raw []byte) (amqp.Table, error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case nil:
		return nil, nil
	case map[string]any:
		return amqp.TableOf(value)
	case []any:
		if len(value) == 0 {
			return nil, nil
		}
	}
	return nil, errors.New("must be a JSON object")
}

// LimitsFromJSON converts an object of whole numbers.
func LimitsFromJSON(raw []byte) (map[string]int64, error) {
	table, err := TableFromJSON(raw)
	if err != nil {
		return nil, fmt.Errorf("limits: %w", err)
	}
	limits := map[string]int64{}
	for _, f := range table {
		var whole bool
		if limits[f.Name], whole = f.Value.Int(); !whole {
			return nil, fmt.Errorf("limit '%s' must be an integer, not %s", f.Name, show(f.Value))
		}
	}
	return limits, nil
}

// PolicyFromJSON reads the pattern, definition, priority and apply-to of a policy.
func PolicyFromJSON(raw []byte) (Policy, error) {
	var p Policy
	body, err := TableFromJSON(raw)
	if err != nil {
		return p, fmt.Errorf("policy: %w", err)
	}
	var ok bool
	expression, _ := body.Get("pattern")
	if p.Pattern, ok = expression.Text(); !ok {
		return p, errors.New("pattern is required, as a string")
	}
	definition, _ := body.Get("definition")
	if p.Definition, ok = definition.Table(); !ok && (definition.Kind() != amqp.KindArray || len(definition.Data()) > 0) {
		return p, errors.New("definition is required, as an object")
	}
	if v, _ := body.Get("priority"); v.Kind() != amqp.KindVoid {
		if p.Priority, ok = v.Int(); !ok {
			return p, fmt.Errorf("priority must be an integer, not %s", show(v))
		}
	}
	if v, _ := body.Get("apply-to"); v.Kind() != amqp.KindVoid {
		if p.ApplyTo, ok = v.Text(); !ok {
			return p, fmt.Errorf("apply-to must be a string, not %s", show(v))
		}
	}
	return p, nil
}
