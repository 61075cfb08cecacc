// Package shape looks at Go values by the names that they have in JSON, without
// encoding them: to sort by a field, to pick columns, and to describe a type.
package shape

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// field is a struct's field as encoding/json sees it.
type field struct {
	name  string
	index []int
	kind  reflect.Type
	// omitEmpty is the tag's option. optional also covers the fields of an embedded pointer.
	omitEmpty, optional bool
}

// fieldsOf lists a struct's fields, outer ones before those they hide.
func fieldsOf(t reflect.Type) []field {
	var own, embedded []field
	for i := range t.NumField() {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "":
			inner, pointer := f.Type, f.Type.Kind() == reflect.Pointer
			if pointer {
				inner = inner.Elem()
			}
			for _, e := range fieldsOf(inner) {
				e.index, e.optional = append([]int{i}, e.index...), e.optional || pointer
				embedded = append(embedded, e)
			}
		case f.IsExported() && name != "-":
			omit := options != ""
			own = append(own, field{cmp.Or(name, f.Name), []int{i}, f.Type, omit, omit})
		}
	}
	for _, e := range embedded {
		if !slices.ContainsFunc(own, func(f field) bool { return f.name == e.name }) {
			own = append(own, e)
		}
	}
	return own
}

// HasField reports whether the JSON of a struct has a field of exactly this name.
func HasField[T any](name string) bool {
	return slices.ContainsFunc(fieldsOf(reflect.TypeFor[T]()), func(f field) bool { return f.name == name })
}

// fieldsByName remembers a map[string]field for each struct type that has been looked into.
var fieldsByName sync.Map

// at returns what value has at a path such as "message_stats.publish_details.rate".
// The result is invalid if the JSON would have nothing there.
func at(value any, path string) reflect.Value {
	v := reflect.ValueOf(value)
	for name := range strings.SplitSeq(path, ".") {
		switch v = concrete(v); v.Kind() {
		case reflect.Map:
			v = v.MapIndex(reflect.ValueOf(name))
		case reflect.Struct:
			v = fieldNamed(v, name)
		default:
			return reflect.Value{}
		}
	}
	return v
}

func fieldNamed(v reflect.Value, name string) reflect.Value {
	fields, seen := fieldsByName.Load(v.Type())
	if !seen {
		byName := map[string]field{}
		for _, f := range fieldsOf(v.Type()) {
			byName[f.name] = f
		}
		fields, _ = fieldsByName.LoadOrStore(v.Type(), byName)
	}
	f, known := fields.(map[string]field)[name]
	if !known {
		return reflect.Value{}
	}
	v, err := v.FieldByIndexErr(f.index)
	if err != nil || f.omitEmpty && v.IsZero() {
		return reflect.Value{}
	}
	return v
}

func concrete(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// picked is an object built by Columns, as opposed to one of the value's own
// maps, which must not be written to.
type picked map[string]any

// Columns returns an object with only the given paths of value.
func Columns(value any, paths []string) any {
	result := picked{}
	for _, path := range paths {
		if v := at(value, path); v.IsValid() {
			result.put(path, v.Interface())
		}
	}
	return result
}

func (p picked) put(path string, value any) {
	name, rest, nested := strings.Cut(path, ".")
	if !nested {
		p[name] = value
		return
	}
	if _, present := p[name]; !present {
		p[name] = picked{}
	}
	if inner, partial := p[name].(picked); partial {
		inner.put(rest, value)
	}
}

// Key orders values of any JSON type: missing ones, then numbers, then text.
type Key struct {
	rank   int
	number float64
	text   string
}

// KeyAt returns the key of what value has at a dotted path.
func KeyAt(value any, path string) Key {
	switch v := concrete(at(value, path)); {
	case v.CanInt():
		return Key{rank: 1, number: float64(v.Int())}
	case v.CanUint():
		return Key{rank: 1, number: float64(v.Uint())}
	case v.CanFloat():
		return Key{rank: 1, number: v.Float()}
	case v.Kind() == reflect.Bool && v.Bool():
		return Key{rank: 1, number: 1}
	case v.Kind() == reflect.Bool:
		return Key{rank: 1}
	case v.Kind() == reflect.String:
		return Key{rank: 2, text: v.String()}
	}
	return Key{}
}

// Compare orders two keys.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.rank, other.rank), cmp.Compare(k.number, other.number), strings.Compare(k.text, other.text))
}

// Text returns the key's text, or "" if it is not text.
func (k Key) Text() string { return k.text }
