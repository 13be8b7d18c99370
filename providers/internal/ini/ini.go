// Package ini reads the vendors' cloud config files, and reports every bad line.
package ini

import (
	"fmt"
	"io"
	"strings"

	"gopkg.in/gcfg.v1"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 64 << 10

// Format is what messages say about one cloud's file.
type Format struct {
	// MainSection is the header under which most keys belong.
	MainSection string
	// Sections lists the headers, as a phrase.
	Sections string
}

// Read fills file, a pointer to a struct as gcfg takes it. It hands the parser
// one line at a time under its section's header, because the parser gives up
// at its first mistake.
func (f Format) Read(reader io.Reader, file any) (mistakes []error) {
	text, err := io.ReadAll(io.LimitReader(reader, MaxBytes+1))
	if err != nil {
		return []error{fmt.Errorf("reading the file: %w", err)}
	}
	if len(text) > MaxBytes {
		return []error{fmt.Errorf("the file is over %d KiB: check that it is the cloud config", MaxBytes>>10)}
	}

	header, headerIsBad := "", false
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		var problem string
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			header, headerIsBad = line, gcfg.ReadStringInto(file, line+"\n") != nil
			if headerIsBad {
				problem = fmt.Sprintf("unknown section %.60q: write %s", line, f.Sections)
			}
		case header == "":
			problem = fmt.Sprintf("%.40q is in no section: put %s above it", keyOf(line), f.MainSection)
		case !headerIsBad:
			problem = readSetting(file, header, line)
		}
		if problem != "" {
			mistakes = append(mistakes, fmt.Errorf("line %d: %s", i+1, problem))
		}
	}
	return mistakes
}

func readSetting(file any, header, line string) (problem string) {
	key := keyOf(line)
	// In this format a key that stands alone is switched on.
	if uncommented, _, _ := strings.Cut(strings.ReplaceAll(line, ";", "#"), "#"); strings.TrimSpace(uncommented) == key {
		line = key + " = true"
	}
	switch err := gcfg.ReadStringInto(file, header+"\n"+line+"\n"); {
	case err == nil:
		return ""
	case gcfg.FatalOnly(err) == nil:
		return fmt.Sprintf("unknown key %.60q in %.60s: correct or remove it", key, header)
	default:
		return fmt.Sprintf("cannot read the setting %.40q: write Key = value, and close any quotes", key)
	}
}

// keyOf leaves out the value, which may be a secret pasted into the wrong file.
func keyOf(line string) string {
	if end := strings.IndexAny(line, "=:#; \t"); end >= 0 {
		return line[:end]
	}
	return line
}
