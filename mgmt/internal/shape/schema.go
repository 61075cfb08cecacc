package shape

import (
	"encoding/json"
	"reflect"
	"strings"
)

// Schema is a JSON Schema.
type Schema = map[string]any

// Described is a type whose JSON is not what its Go type suggests.
type Described interface {
	Schema() Schema
}

// Components collects the schemas of named structs, for an OpenAPI description.
type Components map[string]Schema

// Of returns the schema of a type's JSON.
func (c Components) Of(t reflect.Type) Schema {
	if t.Kind() == reflect.Pointer {
		return Schema{"anyOf": []Schema{c.Of(t.Elem()), {"type": "null"}}}
	}
	if described, ok := reflect.Zero(t).Interface().(Described); ok {
		return described.Schema()
	}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[json.RawMessage](), t.Kind() == reflect.Interface:
		return Schema{}
	case t == reflect.TypeFor[[]byte]():
		return Schema{"type": "string", "contentEncoding": "base64"}
	case zero.CanInt(), zero.CanUint():
		return Schema{"type": "integer"}
	case zero.CanFloat():
		return Schema{"type": "number"}
	case t.Kind() == reflect.Bool:
		return Schema{"type": "boolean"}
	case t.Kind() == reflect.String:
		return Schema{"type": "string"}
	case t.Kind() == reflect.Slice:
		return Schema{"type": "array", "items": c.Of(t.Elem())}
	case t.Kind() == reflect.Map:
		return Schema{"type": "object", "additionalProperties": c.Of(t.Elem())}
	case t.Name() == "":
		return c.object(t)
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if _, seen := c[name]; !seen {
		c[name] = nil // A type may contain itself.
		c[name] = c.object(t)
	}
	return Schema{"$ref": "#/components/schemas/" + name}
}

func (c Components) object(t reflect.Type) Schema {
	properties, required := Schema{}, []string{}
	for _, f := range fieldsOf(t) {
		properties[f.name] = c.Of(f.kind)
		if !f.optional {
			required = append(required, f.name)
		}
	}
	return Schema{"type": "object", "properties": properties, "required": required}
}
