package awssim

import (
	"bufio"
	"encoding/xml"
	"io"
	"strconv"
	"sync"
)

// element is a piece of an XML response. It shares nothing that can change with
// the account, so it is written without the lock.
type element struct {
	name, namespace, text string
	children              elements
	// content, if set, writes a list that is too long to build from elements.
	content func(*bufio.Writer)
}

type elements []element

func text(name, value string) element { return element{name: name, text: value} }

func number(name string, value int) element { return text(name, strconv.Itoa(value)) }

func parent(name string, children ...element) element { return element{name: name, children: children} }

// members is a list in ELB's form, and items one in EC2's.
func members[T any](name string, values []T, render func(T) elements) element {
	return list(name, "member", values, render)
}

func items[T any](name string, values []T, render func(T) elements) element {
	return list(name, "item", values, render)
}

func list[T any](name, entry string, values []T, render func(T) elements) element {
	return parent(name, convert(values, func(v T) element { return parent(entry, render(v)...) })...)
}

func textMembers(name string, values []string) element {
	return parent(name, convert(values, func(v string) element { return text("member", v) })...)
}

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// writeTo ignores errors, which mean that the caller has hung up.
func (e element) writeTo(destination io.Writer) {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(destination)
	e.write(w)
	_ = w.Flush()
}

func (e element) write(w *bufio.Writer) {
	writeAll(w, "<", e.name)
	if e.namespace != "" {
		writeAll(w, ` xmlns="`, e.namespace, `"`)
	}
	writeAll(w, ">")
	_ = xml.EscapeText(w, []byte(e.text))
	for _, child := range e.children {
		child.write(w)
	}
	if e.content != nil {
		e.content(w)
	}
	writeAll(w, "</", e.name, ">")
}

func writeAll(w *bufio.Writer, pieces ...string) {
	for _, piece := range pieces {
		_, _ = w.WriteString(piece)
	}
}
