// Package cloudconfig reads the vendors' cloud config files as people save
// them. It gathers every mistake, and quotes nothing that may be a secret.
package cloudconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// maxNotes keeps a file of the wrong kind from flooding the log.
const maxNotes = 50

// File is a config file whose settings are being taken from it.
type File struct {
	sections           []*Section
	mistakes, warnings notes
}

// Finish judges the keys that nobody took. Its error lists every mistake.
func (f *File) Finish() (warnings []string, err error) {
	for _, section := range f.sections {
		section.judgeTheRest()
	}
	var mistakes []error
	for _, text := range f.mistakes.list("mistakes") {
		mistakes = append(mistakes, errors.New(text))
	}
	return f.warnings.list("warnings"), errors.Join(mistakes...)
}

type note struct {
	// line is zero for what the file lacks.
	line int
	text string
}

type notes []note

func (n *notes) add(line int, format string, args ...any) {
	*n = append(*n, note{line, fmt.Sprintf(format, args...)})
}

func (n notes) list(what string) (texts []string) {
	slices.SortStableFunc(n, func(a, b note) int { return cmp.Compare(a.line, b.line) })
	for _, note := range n[:min(len(n), maxNotes)] {
		if note.line > 0 {
			note.text = fmt.Sprintf("line %d: %s", note.line, note.text)
		}
		texts = append(texts, note.text)
	}
	if len(n) > maxNotes {
		texts = append(texts, fmt.Sprintf("and %d more %s", len(n)-maxNotes, what))
	}
	return texts
}
