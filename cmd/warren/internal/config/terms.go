package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const maxTermDepth = 32

// term is an Erlang value. Atoms, numbers, strings and binaries are all just text,
// and a map is a list of pairs. A value that no key takes, such as a function, has no text.
type term struct {
	kind  termKind
	text  string
	items []term
	line  int
}

type termKind int

const (
	scalar termKind = iota
	list
	tuple
)

// pair returns the parts of {Name, Value}.
func (t term) pair() (name string, value term, ok bool) {
	if t.kind != tuple || len(t.items) != 2 || t.items[0].kind != scalar {
		return "", term{}, false
	}
	return t.items[0].text, t.items[1], true
}

var (
	termSpace  = regexp.MustCompile(`^(?:[\s\p{Zs}]|%.*)+`)
	termQuoted = regexp.MustCompile(`^(?s:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')`)
	termWord   = regexp.MustCompile(`^-?[\w@]+(?:[.#][\w+-]+)?`)
	// termOpaque is a character, a function, or a binary that is built from numbers.
	termOpaque  = regexp.MustCompile(`^(?:\$\\?.\w*|fun\s+\w+:\w+/\d+|<<\s*\d[\w\s:/,#-]*>>)`)
	termInteger = regexp.MustCompile(`^(?:(\d+)#)?(\w+)$`)
	termEscape  = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t", `\s`, " ")
)

// termReader keeps the first error, and reads nothing after it.
type termReader struct {
	rest string
	line int
	err  error
}

// parseList reads a file that holds one list, or nothing. No error repeats the
// file's text, which may be a password.
func parseList(file, text string) ([]term, error) {
	r := &termReader{rest: text, line: 1}
	var whole term
	if r.skip(0); r.rest != "" {
		if !strings.HasPrefix(r.rest, "[") {
			r.fail("a list that starts with [")
		}
		whole = r.term(0)
		if r.take("."); r.rest != "" {
			r.fail("nothing after the list")
		}
	}
	if r.err != nil {
		return nil, fmt.Errorf("%s:%w", file, r.err)
	}
	return whole.items, nil
}

func (r *termReader) fail(expected string) {
	if r.err == nil && strings.HasPrefix(r.rest, "#") {
		r.err = fmt.Errorf("%d: in this file a comment starts with %%", r.line)
	} else if r.err == nil {
		r.err = fmt.Errorf("%d: this file holds Erlang terms, such as [a, b]. Here it should have %s", r.line, expected)
	}
	r.rest = ""
}

// skip passes over n bytes, and the space and comments after them.
func (r *termReader) skip(n int) {
	n += len(termSpace.FindString(r.rest[n:]))
	r.line, r.rest = r.line+strings.Count(r.rest[:n], "\n"), r.rest[n:]
}

func (r *termReader) take(token string) bool {
	found := strings.HasPrefix(r.rest, token)
	if found {
		r.skip(len(token))
	}
	return found
}

func (r *termReader) term(depth int) term {
	t := term{line: r.line}
	switch {
	case depth > maxTermDepth:
		r.fail(fmt.Sprintf("no more than %d levels of nesting", maxTermDepth))
	case termOpaque.MatchString(r.rest):
		r.skip(len(termOpaque.FindString(r.rest)))
	case r.take("["):
		t.kind, t.items = list, r.items("]", depth)
	case r.take("#{"):
		t.kind, t.items = list, r.items("}", depth)
	case r.take("{"):
		t.kind, t.items = tuple, r.items("}", depth)
	case r.take("<<"):
		t.text, _ = r.quoted()
		if r.take("/utf8"); !r.take(">>") {
			r.fail("a string and >>")
		}
	default:
		var found bool
		if t.text, found = r.quoted(); !found {
			if t.text = termWord.FindString(r.rest); t.text == "" {
				r.fail("a value")
			}
			r.skip(len(t.text))
			t.text = inDecimal(t.text)
		}
	}
	return t
}

// inDecimal rewrites an integer such as 16#3c or 3_600_000, and returns any other word as it is.
func inDecimal(word string) string {
	if parts := termInteger.FindStringSubmatch(word); parts != nil {
		base, _ := strconv.Atoi(cmp.Or(parts[1], "10")) // ParseInt refuses a base that is out of range.
		if n, err := strconv.ParseInt(strings.ReplaceAll(parts[2], "_", ""), base, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
	}
	return word
}

// quoted joins strings that follow each other, as Erlang does.
func (r *termReader) quoted() (text string, found bool) {
	var joined strings.Builder
	for token := termQuoted.FindString(r.rest); token != ""; token = termQuoted.FindString(r.rest) {
		joined.WriteString(termEscape.Replace(token[1 : len(token)-1]))
		r.skip(len(token))
		if found = true; token[0] == '\'' {
			break
		}
	}
	return joined.String(), found
}

func (r *termReader) items(closing string, depth int) (items []term) {
	for r.err == nil && !r.take(closing) {
		item := r.term(depth + 1)
		if r.take("=>") {
			item = term{kind: tuple, items: []term{item, r.term(depth + 1)}, line: item.line}
		}
		if items = append(items, item); !r.take(",") && !strings.HasPrefix(r.rest, closing) {
			r.fail("a comma or " + closing)
		}
	}
	return items
}
