package exchange

import (
	"bytes"
	"strings"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/refusal"
)

// headerRule is the arguments of a headers binding, parsed.
type headerRule struct {
	any    bool
	wanted amqp.Table
}

func parseHeaderRule(arguments amqp.Table) (*headerRule, *refusal.Error) {
	mode := "all"
	if v, given := arguments.Get("x-match"); given {
		var isText bool
		if mode, isText = v.Text(); !isText {
			return nil, refuse("Invalid x-match field type %s (value %s); expected longstr", v.Kind(), v)
		}
	}
	quantifier, withX := strings.CutSuffix(mode, "-with-x")
	if quantifier != "all" && quantifier != "any" {
		return nil, refuse("Invalid x-match field value <<%q>>; expected all, any, all-with-x, or any-with-x", mode)
	}
	rule := &headerRule{any: quantifier == "any"}
	for _, f := range arguments.Sorted() {
		if f.Name != "x-match" && (withX || !strings.HasPrefix(f.Name, "x-")) {
			rule.wanted = append(rule.wanted, f)
		}
	}
	return rule, nil
}

func (r *headerRule) matches(headers amqp.RawTable) bool {
	for _, want := range r.wanted {
		got, present := headers.Get(want.Name)
		met := present && (want.Value.Kind() == amqp.KindVoid || sameValue(want.Value, got))
		if met == r.any {
			return met
		}
	}
	return !r.any
}

// sameValue ignores the width of numbers, and whether bytes came as a string.
func sameValue(a, b amqp.Value) bool {
	if x, isInt := a.Int(); isInt {
		y, isInt := b.Int()
		return isInt && x == y
	}
	if x, isFloat := a.Float(); isFloat {
		y, isFloat := b.Float()
		return isFloat && x == y
	}
	if isBytes(a) && isBytes(b) {
		return bytes.Equal(a.Data(), b.Data())
	}
	return a.Equal(b)
}

func isBytes(v amqp.Value) bool { return v.Kind() == amqp.KindString || v.Kind() == amqp.KindBytes }
