package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 256 << 20

func parseDocument(file []byte) (*object, error) {
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d bytes", MaxBytes)
	}
	// Windows editors and shells write a byte-order mark, and often UTF-16.
	file, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	// encoding/json would quietly replace such bytes, in names and passwords too.
	for at := 0; at < len(file); {
		r, size := utf8.DecodeRune(file[at:])
		if r == utf8.RuneError && size == 1 {
			return nil, fmt.Errorf("the file is not UTF-8 at %s", position(file, at))
		}
		at += size
	}
	if len(bytes.TrimSpace(file)) == 0 {
		return nil, errors.New("the file is empty")
	}
	document := new(object)
	err = json.Unmarshal(file, &document.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not JSON at %s: %w", position(file, int(syntax.Offset)-1), err)
	}
	if err != nil || document.fields == nil {
		return nil, errors.New("the file must hold one JSON object")
	}
	return document, nil
}

func position(file []byte, offset int) string {
	before := file[:max(offset, 0)]
	return fmt.Sprintf("line %d, column %d", 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n'))
}

// object is a JSON object whose fields are read one by one. It keeps the first
// failure, so a caller checks err once. A null field counts as absent.
type object struct {
	fields map[string]json.RawMessage
	err    error
}

func (o *object) fail(format string, args ...any) {
	if o.err == nil {
		o.err = fmt.Errorf(format, args...)
	}
}

func (o *object) has(key string) bool {
	return len(o.fields[key]) > 0 && string(o.fields[key]) != "null"
}

// empty also covers [] and {}, each of which RabbitMQ writes for the other.
func (o *object) empty(key string) bool {
	raw := o.fields[key]
	return !o.has(key) || (raw[0] == '[' || raw[0] == '{') && len(bytes.TrimSpace(raw[1:])) == 1
}

func (o *object) require(keys ...string) {
	for _, key := range keys {
		if !o.has(key) {
			o.fail("%s is required", key)
		}
	}
}

// text never shows a wrong value, which may be a password.
func (o *object) text(key string) (text string) {
	if o.has(key) && json.Unmarshal(o.fields[key], &text) != nil {
		o.fail("%s must be a string", key)
	}
	return text
}

func (o *object) flag(key string, otherwise bool) bool {
	if !o.has(key) {
		return otherwise
	}
	value, err := strconv.ParseBool(strings.Trim(string(o.fields[key]), `"`))
	if err != nil {
		o.fail("%s must be true or false", key)
	}
	return value
}

// tags reads a list of strings, or one string with commas.
func (o *object) tags(key string) (tags []string) {
	if o.empty(key) {
		return nil
	}
	var list []string
	if o.fields[key][0] == '"' {
		list = strings.Split(o.text(key), ",")
	} else if json.Unmarshal(o.fields[key], &list) != nil {
		o.fail("%s must be a list of strings, or one string with commas", key)
	}
	for _, tag := range list {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (o *object) table(key string) amqp.Table {
	table, err := topology.TableFromJSON(o.fields[key])
	if err != nil {
		o.fail("%s: %w", key, err)
	}
	return table
}

func (o *object) limits(key string) map[string]int64 {
	limits, err := topology.LimitsFromJSON(o.fields[key])
	if err != nil {
		o.fail("%w", err)
	}
	return limits
}

// lift copies the fields of a nested object over this one's.
func (o *object) lift(key string) {
	var nested map[string]json.RawMessage
	if !o.empty(key) && json.Unmarshal(o.fields[key], &nested) != nil {
		o.fail("%s must be an object", key)
	}
	maps.Copy(o.fields, nested)
}

// describe tells a reader which entry is meant.
func (o *object) describe() string {
	var parts []string
	for _, key := range []string{"name", "user", "exchange", "source", "destination", "vhost"} {
		var value string
		if json.Unmarshal(o.fields[key], &value) == nil {
			parts = append(parts, fmt.Sprintf("%s '%.100s'", key, value))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
