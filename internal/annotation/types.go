package annotation

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/labels"
)

// MaxEntries is the longest list that is read.
const MaxEntries = 5000

// Type is a kind of value.
type Type[T any] struct {
	// Name is Markdown for the reference page.
	Name string
	// Parse gets a value with no space around it. Its error quotes the value and gives the cure.
	Parse func(string) (T, error)
}

var (
	boolean  = Type[bool]{"Boolean", ParseBool}
	anyText  = Type[string]{"Text", func(text string) (string, error) { return text, nil }}
	selector = Type[string]{"Label selector", parseSelector}
)

// ParseBool reads a yes or no as people type it.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(clean(text)) {
	case "true", "yes", "on", "1", "enabled":
		return true, nil
	case "false", "no", "off", "0", "disabled":
		return false, nil
	default:
		return false, fmt.Errorf(`%.60q is neither true nor false: write "true" or "false"`, text)
	}
}

// number is a whole number, which may be followed by its unit.
func number(least, most int32, unit string) Type[int32] {
	return Type[int32]{fmt.Sprintf("%d to %d", least, most), func(text string) (int32, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(text, unit)), 10, 32)
		if err != nil || int32(n) < least || int32(n) > most {
			return 0, fmt.Errorf("%.60q is not valid: give a whole number from %d to %d", text, least, most)
		}
		return int32(n), nil
	}}
}

// duration is a whole number of units, written bare or as in "1m30s".
func duration(unit, least, most time.Duration) Type[time.Duration] {
	units := map[time.Duration]string{time.Second: "seconds", time.Minute: "minutes"}[unit]
	span := fmt.Sprintf("%d to %d %s", least/unit, most/unit, units)
	return Type[time.Duration]{span, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if n, bareErr := strconv.ParseInt(text, 10, 24); bareErr == nil {
			d, err = time.Duration(n)*unit, nil
		}
		if err != nil || d < least || d > most || d%unit != 0 {
			return 0, fmt.Errorf("%.60q is not valid: give from %s, with no fraction", text, span)
		}
		return d, nil
	}}
}

// oneOf is one of the choices in any letter case, and is returned as declared.
func oneOf(choices ...string) Type[string] {
	return Type[string]{"`" + strings.Join(choices, "`, `") + "`", func(text string) (string, error) {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return "", fmt.Errorf(`%.60q is not valid: write "%s"`, text, strings.Join(choices, `" or "`))
		}
		return choices[i], nil
	}}
}

// matching is text of one pattern. cure completes "give …".
func matching(name, pattern, cure string) Type[string] {
	valid := regexp.MustCompile(pattern)
	return Type[string]{name, func(text string) (string, error) {
		if !valid.MatchString(text) {
			return "", fmt.Errorf("%.60q is not valid: give %s", text, cure)
		}
		return text, nil
	}}
}

// listOf is up to most entries, in the order given.
func listOf[T any](name string, entry Type[T], most int) Type[[]T] {
	return Type[[]T]{name, func(text string) ([]T, error) {
		entries := Split(text)
		if len(entries) == 0 || len(entries) > most {
			return nil, fmt.Errorf("the list has %d entries: give 1 to %d", len(entries), most)
		}
		values := make([]T, len(entries))
		for i, text := range entries {
			var err error
			if values[i], err = entry.Parse(text); err != nil {
				return nil, err
			}
		}
		return values, nil
	}}
}

// comment runs from a # that starts an entry to the end of its line.
var comment = regexp.MustCompile(`(^|[\s\pZ,\[])#[^\r\n]*`)

// Split parts a list at commas, spaces and line ends, and drops its comments. It
// also takes a list that a template printed as JSON or YAML.
func Split(text string) []string {
	if text = strings.TrimSpace(comment.ReplaceAllString(text, "$1")); strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	return splitWords(text)
}

func splitWords(text string) []string {
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i := range entries {
		entries[i] = clean(entries[i])
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return entry == "" || entry == "-" })
}

// splitLines parts a list whose entries may hold spaces.
func splitLines(text string) (entries []string) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if entry = clean(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

const maxSelectorTerms = 100

// parseSelector returns the selector in its usual form.
func parseSelector(text string) (string, error) {
	terms := splitLines(text)
	if len(terms) > maxSelectorTerms {
		return "", fmt.Errorf("the selector has %d terms: give up to %d", len(terms), maxSelectorTerms)
	}
	parsed, err := labels.Parse(strings.Join(terms, ","))
	if err != nil {
		return "", fmt.Errorf(`%.60q is not a label selector: write it as for "kubectl get nodes -l", such as "pool=ingress"`, text)
	}
	return parsed.String(), nil
}
