package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxValueBytes = 64 << 10

// entry is one line of a file:
//
//	key = value  # comment
//	key = 'a value with # in it, or $(VARIABLE)'
type entry struct {
	file       string
	line       int
	key, value string
	// cut says that a # ended the value with no space before it.
	cut bool
	// erlang says that it was translated from a term. The value is empty if that failed.
	erlang bool
}

func (e entry) place() string { return fmt.Sprintf("%s:%d", e.file, e.line) }

// maxKeyBytes is not part of keyShape, where a count would cost every start 10 MB.
const maxKeyBytes = 255

var (
	keyShape  = regexp.MustCompile(`^[\p{L}\p{N}_][\p{L}\p{N}_.@/\\-]*$`)
	reference = regexp.MustCompile(`\$\(([^()]*)\)`)
)

// parse returns a file's entries, and an error for each line that is not one.
// No error repeats a value, which may be a password.
func parse(file, text string, env Environment) (entries []entry, problems []error) {
	for i, line := range strings.Split(text, "\n") {
		// Files that were joined with cat have byte-order marks further down.
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
		if line == "" || line[0] == '#' {
			continue
		}
		e := entry{file: file, line: i + 1}
		if err := e.read(line, env); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", e.place(), err))
		} else {
			entries = append(entries, e)
		}
	}
	return entries, problems
}

func (e *entry) read(line string, env Environment) error {
	key, value, found := strings.Cut(line, "=")
	e.key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	switch {
	case strings.ContainsRune(line, 0):
		return errors.New("this is not text: save the file as UTF-8")
	case line[0] == ';' || strings.HasPrefix(line, "//"):
		return errors.New("a comment starts with #")
	case strings.ContainsAny(line[:1], "[{%"):
		return errors.New("expected key = value; sections and Erlang terms are not read")
	case !found || len(e.key) > maxKeyBytes || !keyShape.MatchString(e.key):
		return errors.New("expected key = value")
	}
	if quoted, ok := strings.CutPrefix(value, "'"); ok {
		var rest string
		value, rest, ok = strings.Cut(quoted, "'")
		if rest = strings.TrimSpace(rest); !ok || rest != "" && rest[0] != '#' {
			return fmt.Errorf("%s: a value that starts with ' must end at the next '", e.key)
		}
	} else if bare, _, commented := strings.Cut(value, "#"); commented {
		value = strings.TrimSpace(bare)
		e.cut = value == bare
	}
	var err error
	switch e.value, err = expand(value, env); {
	case err != nil:
		return fmt.Errorf("%s: %w", e.key, err)
	case e.value == "":
		return fmt.Errorf("%s has no value", e.key)
	case !utf8.ValidString(e.value):
		return fmt.Errorf("%s: the value is not UTF-8: save the file as UTF-8", e.key)
	}
	return nil
}

func expand(value string, env Environment) (string, error) {
	var err error
	size := len(value)
	value = reference.ReplaceAllStringFunc(value, func(match string) string {
		name := strings.TrimSpace(match[2 : len(match)-1])
		text := env(name)
		if text == "" {
			err = fmt.Errorf("the variable %.64q is not set", name)
		}
		if size += len(text); size > maxValueBytes {
			return ""
		}
		return text
	})
	if size > maxValueBytes {
		return "", fmt.Errorf("the value is longer than %d bytes", maxValueBytes)
	}
	return value, err
}
