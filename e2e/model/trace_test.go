package model

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// entry is a note, or a call.
type entry struct {
	at     time.Time
	note   string
	call   *call
	answer reply
	fault  fault
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, entry{at: time.Now(), note: fmt.Sprintf(format, args...)})
}

// story tells the run up to its failure. Unless it is to be whole, it leaves out
// the bodies, and the reads that went well.
func (w *world) story(whole bool) string {
	var text strings.Builder
	for _, e := range w.trace {
		at := e.at.Sub(w.start).Seconds()
		if c := e.call; c == nil {
			fmt.Fprintf(&text, "%8.2f %s\n", at, e.note)
		} else if whole || c.write || e.fault != none {
			fmt.Fprintf(&text, "%8.2f     %s %s: %d %s", at, c.name, path.Base(c.request.URL.Path), e.answer.status, strings.ToUpper(string(e.fault)))
			if whole {
				fmt.Fprintf(&text, "\n%16s> %s %s", "", c.request.URL, c.body)
			}
			if whole || e.fault == none && e.answer.status >= http.StatusBadRequest {
				fmt.Fprintf(&text, "\n%16s< %s", "", strings.TrimSpace(string(e.answer.body)))
			}
			text.WriteString("\n")
		}
		if strings.HasPrefix(e.note, "BROKEN") {
			break
		}
	}
	return text.String()
}
