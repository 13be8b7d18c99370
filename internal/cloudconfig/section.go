package cloudconfig

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lameduck-lb/lameduck/internal/annotation"
)

// MaxList is the most entries that a list in a file may have.
const MaxList = 256

// Section is one group of settings. Its keys match in any letter case.
type Section struct {
	file   *File
	prefix string
	line   int
	policy policy
	// entries are those that nobody has taken yet.
	entries []entry
	// keys are those that were asked for, and so have an effect.
	keys    []string
	ignored []string
	// recognised is whether any entry was taken.
	recognised bool
}

type entry struct {
	line      int
	key, text string
	// alone is an INI key with no "=", which switches it on.
	alone bool
	node  *yaml.Node
}

// policy is what becomes of a key that nobody took. The vendors' managers skip
// unknown keys and each release adds some, so only our own sections are closed.
type policy int

const (
	refuseUnknown policy = iota
	refuseMisspelt
	warnOfMisspelt
)

func (f *File) newSection(prefix string, p policy) *Section {
	s := &Section{file: f, prefix: prefix, policy: p}
	f.sections = append(f.sections, s)
	return s
}

func (s *Section) take(key string) (taken []entry) {
	s.entries = slices.DeleteFunc(s.entries, func(e entry) bool {
		if !strings.EqualFold(e.key, key) {
			return false
		}
		taken, s.recognised = append(taken, e), true
		return true
	})
	return taken
}

// Get takes a key's value, which is empty if the key is absent. Of several, the last counts.
func (s *Section) Get(key string) *Value {
	s.keys = append(s.keys, key)
	v := &Value{section: s, entry: entry{line: s.line, key: key}}
	for i, e := range s.take(key) {
		if i > 0 && e.text != v.text {
			s.file.warnings.add(e.line, "%s%s overrides line %d: remove one", s.prefix, key, v.line)
		}
		v.entry, v.key = e, key
	}
	return v
}

// List takes a key that may be repeated, and may hold several values each time.
func (s *Section) List(key string) (values []*Value) {
	s.keys = append(s.keys, key)
	for _, e := range s.take(key) {
		e.key = key
		for _, e.text = range annotation.Split((&Value{section: s, entry: e}).Text()) {
			if len(values) == MaxList {
				s.file.mistakes.add(e.line, "%s%s has more than %d entries: remove some", s.prefix, key, MaxList)
				return nil
			}
			values = append(values, &Value{section: s, entry: e})
		}
	}
	return values
}

// Ignore takes the vendor's keys that have nothing to do with balancers.
func (s *Section) Ignore(keys ...string) {
	for _, key := range keys {
		if slices.ContainsFunc(s.take(key), entry.isSet) {
			s.ignored = append(s.ignored, key)
		}
	}
}

// IgnoreBecause takes the vendor's keys that someone may expect to have an effect.
func (s *Section) IgnoreBecause(why string, keys ...string) {
	for _, key := range keys {
		if entries := s.take(key); slices.ContainsFunc(entries, entry.isSet) {
			s.file.warnings.add(entries[0].line, "%s%s is ignored: %s", s.prefix, key, why)
		}
	}
}

func (e entry) isSet() bool {
	return e.text != "" || e.alone || e.node != nil && len(e.node.Content) > 0
}

// maxPlainKey is exceeded by a pasted token in base64, which reads as an INI key with no value.
const maxPlainKey = 20

func (s *Section) judgeTheRest() {
	for _, e := range s.entries {
		name := s.prefix + showKey(e.key)
		if e.node == nil && len(e.key) > maxPlainKey && strings.Trim(e.text, "=") == "" {
			name = s.prefix + hiddenKey
		}
		switch meant := s.resembled(e.key); {
		case meant != "" && s.policy == warnOfMisspelt:
			s.file.warnings.add(e.line, "%s is ignored: did you mean %s?", name, meant)
		case meant != "":
			s.file.mistakes.add(e.line, "%s is not a setting: did you mean %s?", name, meant)
		case s.policy == warnOfMisspelt:
			if e.isSet() {
				s.ignored = append(s.ignored, showKey(e.key))
			}
		case e.alone:
			s.file.mistakes.add(e.line, "this is not a setting: write Key = value, or start a comment with #")
		case s.policy == refuseUnknown:
			s.file.mistakes.add(e.line, "%s is not a setting: there are %s", name, strings.Join(s.keys, ", "))
		case credentialKey.MatchString(e.key):
			s.file.mistakes.add(e.line, "%s is not a setting: credentials come from the environment, so remove it", name)
		case !s.recognised:
			s.file.mistakes.add(e.line, "%s is not a setting, nor is any other key there: check that the file is for this cloud", name)
		default:
			s.file.warnings.add(e.line, "%s is not known, and is ignored", name)
		}
	}
	if count := len(s.ignored); count > 0 {
		if count > MaxList {
			s.ignored = append(s.ignored[:MaxList], "…")
		}
		s.file.warnings.add(0, "these %skeys have no effect: %s", s.prefix, strings.Join(s.ignored, ", "))
	}
}

// resembled returns the key of which this one may be a misspelling, a start or an end.
func (s *Section) resembled(typed string) string {
	const maxEdits, minPart = 2, 4
	typed = letters(typed)
	for edits := 0; edits <= min(maxEdits, len(typed)/2); edits++ {
		if i := slices.IndexFunc(s.keys, func(key string) bool { return annotation.WithinEdits(typed, letters(key), edits) }); i >= 0 {
			return s.keys[i]
		}
	}
	for _, key := range s.keys {
		if len(typed) >= minPart && (strings.HasPrefix(letters(key), typed) || strings.HasSuffix(letters(key), typed)) {
			return key
		}
	}
	return ""
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

func letters(key string) string { return separators.Replace(strings.ToLower(key)) }
