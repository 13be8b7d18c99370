package annotation

import (
	"errors"
	"fmt"
	"strings"
)

// MaxBytes is the longest value that is read.
const MaxBytes = 128 << 10

// Reader reads one Service's annotations, and gathers what is wrong with them.
type Reader struct {
	values map[string]string
	// Mistakes refuse the Service, and Warnings do not. Each names its annotation.
	Mistakes, Warnings []string
}

// NewReader returns a Reader of a Service's annotations.
func NewReader(values map[string]string) *Reader { return &Reader{values: values} }

// Warning is a parser's error for a value that is usable all the same, as when
// one entry of a list was dropped.
type Warning string

func (w Warning) Error() string { return string(w) }

// unusable is a parser's error for a value that counts as absent, with a warning.
type unusable string

func (u unusable) Error() string { return string(u) }

// In returns the annotation's value. If it is absent or cannot be read, In
// returns the default and false.
func (k Key[T]) In(r *Reader) (T, bool) {
	text, present := r.values[k.Name]
	if len(text) > MaxBytes {
		r.Refuse(k.Name, fmt.Sprintf("the value has %d bytes: shorten it to %d", len(text), MaxBytes))
		return k.fallback, false
	}
	if text = clean(text); !present || text == "" && !k.ReadEmpty {
		return k.fallback, false
	}
	value, err := k.parse(text)
	if warning, usable := errors.AsType[Warning](err); usable {
		r.Warn(k.Name, string(warning))
	} else if why, lenient := errors.AsType[unusable](err); lenient {
		r.Warn(k.Name, string(why))
		return k.fallback, false
	} else if err != nil {
		r.Refuse(k.Name, err.Error())
		return k.fallback, false
	}
	return value, true
}

// IsSet reports whether the annotation has a value, without reading it.
func (d Declaration) IsSet(r *Reader) bool { return clean(r.values[d.Name]) != "" }

// Of returns the value where nobody is there to hear of a mistake.
func (k Key[T]) Of(values map[string]string) (T, bool) { return k.In(NewReader(values)) }

// Refuse records a mistake in the named annotation.
func (r *Reader) Refuse(name, why string) {
	r.Mistakes = append(r.Mistakes, "annotation "+name+": "+why)
}

// Warn records that the named annotation will not have its whole effect.
func (r *Reader) Warn(name, why string) {
	r.Warnings = append(r.Warnings, "annotation "+name+": "+why)
}

// clean drops the spaces around a value, and the second pair of quotes that a
// template or a shell leaves.
func clean(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, `'`} {
		if len(text) >= 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) && strings.Count(text, quote) == 2 {
			return strings.TrimSpace(text[1 : len(text)-1])
		}
	}
	return text
}
