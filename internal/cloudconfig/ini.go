package cloudconfig

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/gcfg.v1"
)

const maxINIBytes = 64 << 10

// Layout names the sections of one cloud's INI file.
type Layout struct {
	// Vendor is the vendor's main section, and Ours is Lameduck's.
	Vendor, Ours string
	// Repeated, if set, is a section that comes many times, each with a label.
	Repeated string
}

// INI is a file in the dialect of the vendors' managers.
type INI struct {
	File
	Vendor, Ours *Section
	Repeated     []*Section

	layout Layout
	labels map[string]*Section
}

var (
	headerPattern  = regexp.MustCompile(`^\[\s*([\pL-]{1,40})(?:\s+"((?:[^"\\]|\\.)+)"|\s+(\w+))?\s*\]\s*(?:[#;].*)?$`)
	settingPattern = regexp.MustCompile(`^(\pL[\pL\pN_.-]*)\s*(?:(=.*)|[#;].*)?$`)
	// continuedPattern is a line that ends in a backslash outside any comment.
	continuedPattern = regexp.MustCompile(`^(?:[^"#;]|"(?:[^"\\]|\\.)*")*\\$`)
)

// ReadINI fails only if the file cannot be read at all. It goes line by line,
// because the vendors' parser gives up at its first mistake.
func ReadINI(reader io.Reader, layout Layout) (*INI, error) {
	text, err := readText(reader, maxINIBytes)
	if err != nil {
		return nil, err
	}
	f := &INI{layout: layout, labels: map[string]*Section{}}
	f.Vendor = f.newSection("["+layout.Vendor+"] ", refuseMisspelt)
	f.Ours = f.newSection("["+layout.Ours+"] ", refuseUnknown)

	var section *Section
	for _, line := range logicalLines(text) {
		if strings.HasPrefix(line.text, "[") {
			section = f.open(line)
			continue
		}
		switch e, ok := readSetting(line); {
		case !ok && e.key != "":
			f.mistakes.add(e.line, "the value of %s cannot be read: close its quotes, and put it in quotes if it has a backslash", showKey(e.key))
		case !ok:
			f.mistakes.add(e.line, "this is not a setting: write Key = value, or start a comment with #")
		case section == nil:
			f.mistakes.add(e.line, "this is in no section: put [%s] above it", layout.Vendor)
		default:
			section.entries = append(section.entries, e)
		}
	}
	return f, nil
}

// logicalLines drops blank lines and comments, and joins continued lines.
func logicalLines(text string) (lines []note) {
	var parts []string
	for i, line := range strings.Split(text+"\n", "\n") {
		line = strings.TrimSpace(line)
		if len(parts) == 0 && (line == "" || line[0] == '#' || line[0] == ';' || strings.HasPrefix(line, "//")) {
			continue
		}
		if continuedPattern.MatchString(line) {
			parts = append(parts, strings.TrimSuffix(line, `\`))
			continue
		}
		lines = append(lines, note{i + 1 - len(parts), strings.Join(append(parts, line), "")})
		parts = nil
	}
	return lines
}

// open returns the header's section. After a bad header it is one that nobody reads.
func (f *INI) open(header note) *Section {
	known := fmt.Sprintf("[%s] or [%s]", f.layout.Vendor, f.layout.Ours)
	if f.layout.Repeated != "" {
		known = fmt.Sprintf(`[%s], [%s] or [%s "1"]`, f.layout.Vendor, f.layout.Ours, f.layout.Repeated)
	}
	match := headerPattern.FindStringSubmatch(header.text)
	if match == nil {
		f.mistakes.add(header.line, "this is not a section's header: write %s on a line of its own", known)
		return &Section{}
	}
	switch name, label := match[1], match[2]+match[3]; {
	case strings.EqualFold(name, f.layout.Repeated):
		return f.repeated(header.line, label)
	case label == "" && strings.EqualFold(name, f.layout.Vendor):
		return f.Vendor
	case label == "" && strings.EqualFold(name, f.layout.Ours):
		return f.Ours
	default:
		f.mistakes.add(header.line, "unknown section [%s]: write %s", strings.TrimSpace(name+" "+showValue(label)), known)
		return &Section{}
	}
}

func (f *INI) repeated(line int, label string) *Section {
	if section, found := f.labels[label]; found {
		return section
	}
	section := &Section{}
	switch count := len(f.labels); {
	case count < MaxList:
		section = f.newSection(fmt.Sprintf("[%s %q] ", f.layout.Repeated, showValue(label)), refuseMisspelt)
		section.line = line
		f.Repeated = append(f.Repeated, section)
	case count == MaxList:
		f.mistakes.add(line, "there are more than %d [%s] sections: remove some", MaxList, f.layout.Repeated)
	}
	f.labels[label] = section
	return section
}

// readSetting leaves quotes, escapes and comments to the vendors' parser.
func readSetting(line note) (e entry, ok bool) {
	e.line = line.line
	match := settingPattern.FindStringSubmatch(line.text)
	if match == nil {
		return e, false
	}
	e.key, e.alone = match[1], match[2] == ""
	if e.alone {
		return e, true
	}
	var parsed struct{ Section struct{ Key string } }
	err := gcfg.ReadStringInto(&parsed, "[section]\nkey"+match[2]+"\n")
	e.text = unquote(strings.TrimSpace(parsed.Section.Key))
	return e, err == nil
}

// unquote drops the quotes that the dialect does not know.
func unquote(text string) string {
	runes := []rune(text)
	if n := len(runes); n >= 2 && slices.Contains([]string{"''", "“”", "‘’"}, string([]rune{runes[0], runes[n-1]})) {
		return strings.TrimSpace(string(runes[1 : n-1]))
	}
	return text
}
