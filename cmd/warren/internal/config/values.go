package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/settings"
)

// setter applies a value, or says what is wrong with it.
type setter func(value string) error

// ignored is a setter's answer when the key is understood and has no effect.
type ignored string

func (why ignored) Error() string { return string(why) }

func ignore(why string) setter { return func(string) error { return ignored(why) } }

// refuse stops the start, unless the value is one that asks for what Warren does anyway.
func refuse(why string, harmless ...string) setter {
	return func(value string) error {
		if slices.Contains(harmless, value) {
			return nil
		}
		return errors.New("Warren cannot honour this, and will not start without it: " + why)
	}
}

func text(to *string) setter {
	return func(value string) error { *to = value; return nil }
}

func boolean(to *bool) setter {
	return func(value string) error {
		if *to = strings.EqualFold(value, "true"); !*to && !strings.EqualFold(value, "false") {
			return fmt.Errorf("%.100q is not true or false", value)
		}
		return nil
	}
}

func oneOf[T ~string](to *T, choices ...T) setter {
	return func(value string) error {
		if !slices.Contains(choices, T(value)) {
			return fmt.Errorf("%.100q is not one of %v", value, choices)
		}
		*to = T(value)
		return nil
	}
}

func integer[T int | int64 | uint16 | uint32](to *T, least, most int64) setter {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < least || n > most {
			return fmt.Errorf("%.100q is not a whole number from %d to %d", value, least, most)
		}
		*to = T(n)
		return nil
	}
}

func size(to *int64, most int64) setter {
	return func(value string) (err error) {
		if *to, err = settings.ParseSize(value); err == nil && (*to == 0 || *to > most) {
			err = fmt.Errorf("%s is not from 1 to %d bytes", value, most)
		}
		return err
	}
}

// orUnlimited reads "infinity" as 0.
func orUnlimited(set setter) setter {
	return func(value string) error {
		if value == "infinity" {
			value = "0"
		}
		return set(value)
	}
}

func duration(to *time.Duration, unit time.Duration, least, most int64) setter {
	return func(value string) error {
		var n int64
		err := integer(&n, least, most)(value)
		*to = time.Duration(n) * unit
		return err
	}
}

// path takes a relative path from the working directory, as RabbitMQ does, or
// else from beside the file that names it.
func (l *loader) path(to *string) setter {
	return func(value string) error {
		*to = value
		if beside := filepath.Join(filepath.Dir(l.at.file), value); !filepath.IsAbs(value) && !exists(value) && exists(beside) {
			*to = beside
		}
		return nil
	}
}

// literal is text that people expect to be unquoted or kept whole, when it is not.
func (l *loader) literal(to *string) setter {
	return func(value string) error {
		if strings.HasPrefix(value, "encrypted:") {
			return refuse("it does not decrypt values; use $(VARIABLE)")(value)
		}
		if l.at.cut {
			l.warn("%s: %s ends at the #; put the value in single quotes to keep the rest", l.at.place(), l.at.key)
		} else if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			l.warn("%s: the double quotes are part of %s; only single quotes are taken off", l.at.place(), l.at.key)
		}
		*to = value
		return nil
	}
}

// thresholdKeys are a .relative and an .absolute key, of which the second wins.
type thresholdKeys struct{ relative, absolute *settings.Threshold }

func (t *thresholdKeys) setRelative(most float64) setter {
	return func(value string) error {
		share, err := strconv.ParseFloat(value, 64)
		if inRange := share >= 0 && share <= most; err != nil || !inRange {
			return fmt.Errorf("%.100q is not a number from 0 to %g", value, most)
		}
		t.relative = &settings.Threshold{Relative: share}
		return nil
	}
}

func (t *thresholdKeys) setAbsolute(value string) error {
	size, err := settings.ParseSize(value)
	t.absolute = &settings.Threshold{Bytes: size}
	return err
}

func (t *thresholdKeys) settle(to *settings.Threshold) { *to = *cmp.Or(t.absolute, t.relative, to) }
