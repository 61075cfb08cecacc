// Package pattern matches the unanchored, Perl-style regular expressions of
// permissions and policies in bounded time.
//
// A pattern that Go's regexp accepts runs there, in linear time. Only the rest,
// such as those with lookahead, backtrack, and those have a time limit.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	// MaxLength is the longest pattern, in bytes.
	MaxLength = 64 << 10

	timeLimit        = 100 * time.Millisecond
	patientTimeLimit = 2 * time.Second
)

// ErrTooSlow means that a match was abandoned.
var ErrTooSlow = errors.New("matching takes too long")

// Pattern is a compiled expression, safe for concurrent use. The zero value
// matches everything.
type Pattern struct {
	linear         *regexp.Regexp
	quick, patient *regexp2.Regexp
}

// Compile parses an expression.
func Compile(expression string) (Pattern, error) {
	if expression == "" || expression == ".*" {
		return Pattern{}, nil
	}
	if len(expression) > MaxLength {
		return Pattern{}, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	if linear, err := regexp.Compile(expression); err == nil {
		return Pattern{linear: linear}, nil
	}
	quick, err := backtracking(expression, timeLimit)
	if err != nil {
		return Pattern{}, err
	}
	patient, err := backtracking(expression, patientTimeLimit)
	return Pattern{quick: quick, patient: patient}, err
}

func backtracking(expression string, limit time.Duration) (*regexp2.Regexp, error) {
	// The RE2 option adds POSIX classes and makes \d and \w ASCII, as in PCRE.
	re, err := regexp2.Compile(expression, regexp2.RE2)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = limit
	return re, nil
}

// Match reports whether the pattern occurs in text, or fails with ErrTooSlow.
func (p Pattern) Match(text string) (bool, error) { return p.match(p.quick, text) }

// MatchPatiently is Match with a far longer limit, so that replicas agree on any
// text that Match has handled on one of them.
func (p Pattern) MatchPatiently(text string) (bool, error) { return p.match(p.patient, text) }

func (p Pattern) match(re *regexp2.Regexp, text string) (bool, error) {
	if re == nil {
		return p.linear == nil || p.linear.MatchString(text), nil
	}
	// The limit is on elapsed time, so one pause of the process must not decide.
	for range 2 {
		if matched, err := re.MatchString(text); err == nil {
			return matched, nil
		}
	}
	return false, ErrTooSlow
}
