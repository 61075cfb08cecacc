package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/mgmt/internal/shape"
)

const (
	// smallRequest is the size of a body that is a part of its connection.
	smallRequest = 64 << 10
	// requestCopies is how often a body is in memory: as it was sent, parsed, and decoded.
	requestCopies = 3
)

// takeMemory waits until the budget has room for a body of that size, in place of any earlier
// one. The request keeps it until it has been answered, which its timeouts bound.
func (c *call) takeMemory(size int64) error {
	if size <= smallRequest {
		return nil
	}
	c.memory.Set(0)
	c.memory.Pool = c.settings.Budget.Pool(budget.Requests)
	if c.memory.Pool.Acquire(c.ctx, requestCopies*size) != nil {
		return unavailable("other large requests are using this node's memory")
	}
	c.memory.Adopt(requestCopies * size)
	return nil
}

// readBody returns the request's body, or refuses one larger than limit.
func (c *call) readBody(limit int64) ([]byte, error) {
	if most := c.settings.Quotas.HTTPBodyBytes; most > 0 {
		limit = min(limit, most)
	}
	tooLarge := &Refusal{http.StatusRequestEntityTooLarge, "bad_request", fmt.Sprintf("the request body is larger than %d bytes", limit)}
	if c.r.ContentLength > limit {
		return nil, tooLarge
	}
	expected := c.r.ContentLength
	if expected < 0 {
		expected = limit
	}
	if err := c.takeMemory(expected); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, badRequest("the request body could not be read: %v", err)
	}
	return body, nil
}

func rawBody(limit int64) func(*call) ([]byte, error) {
	return func(c *call) ([]byte, error) { return c.readBody(limit) }
}

// decode reads the body as JSON whatever its content type, and an empty one as {}.
func decode[T any](c *call) (T, error) { return decodeUpTo[T](c, defaultBodyLimit) }

func decodeUpTo[T any](c *call, limit int64) (value T, err error) {
	body, err := c.readBody(limit)
	if err != nil {
		return value, err
	}
	return parseBody[T](body)
}

func parseBody[T any](body []byte) (value T, err error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) > 0 {
		err = json.Unmarshal(body, &value)
	}
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
		return value, badRequest("not_json")
	} else if mismatch, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
		if mismatch.Field == "" {
			return value, badRequest("the request body must be a JSON object")
		}
		return value, badRequest("%s cannot be %s", mismatch.Field, mismatch.Value)
	} else if err != nil {
		return value, badRequest("%v", err)
	}
	return value, requireFields(reflect.ValueOf(value))
}

// requireFields refuses a body that lacks a field whose tag has no omitempty.
// Such a field is a pointer, a slice or a map, so that nil means absent.
func requireFields(body reflect.Value) error {
	for field, value := range body.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if options == "" && value.IsZero() {
			return badRequest("%s is missing", name)
		}
	}
	return nil
}

// wrongType makes encoding/json add the field's name to the error.
func wrongType[T any](raw []byte) error {
	return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40s", raw), Type: reflect.TypeFor[T]()}
}

// The types below accept the looser spellings that scripts send to RabbitMQ.

// boolean also accepts "true" and "false".
type boolean bool

func (b *boolean) UnmarshalJSON(raw []byte) error {
	switch string(bytes.Trim(raw, `"`)) {
	case "true":
		*b = true
	case "false", "null":
	default:
		return wrongType[bool](raw)
	}
	return nil
}

// integer also accepts a number in quotes.
type integer int64

func (n *integer) UnmarshalJSON(raw []byte) error {
	value, err := strconv.ParseInt(string(bytes.Trim(raw, `"`)), 10, 64)
	if err != nil && string(raw) != "null" {
		return wrongType[int64](raw)
	}
	*n = integer(value)
	return nil
}

// names is a list of strings, or one string with commas.
type names []string

func (n *names) UnmarshalJSON(raw []byte) error {
	var list []string
	var joined string
	if json.Unmarshal(raw, &list) != nil {
		if json.Unmarshal(raw, &joined) != nil {
			return wrongType[[]string](raw)
		}
		list = strings.Split(joined, ",")
	}
	*n = names{}
	for _, name := range list {
		if name = strings.TrimSpace(name); name != "" {
			*n = append(*n, name)
		}
	}
	return nil
}

// table is an object, or [] for an empty one.
type table amqp.Table

func (t *table) UnmarshalJSON(raw []byte) error {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	object, isObject := value.(map[string]any)
	if list, isList := value.([]any); !isObject && value != nil && (!isList || len(list) > 0) {
		return wrongType[map[string]any](raw)
	}
	fields, err := amqp.TableOf(object)
	*t = append(table{}, fields...)
	return err
}

// Schema implements shape.Described.
func (table) Schema() shape.Schema { return shape.Schema{"type": "object"} }
