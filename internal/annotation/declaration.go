// Package annotation declares every Service annotation once. The declarations
// drive the parser, the warnings and the reference page.
package annotation

import (
	"fmt"
	"slices"
	"strings"
)

// Cloud is a value of --cloud-provider.
type Cloud string

// The clouds, and the mode that has none.
const (
	AWS       Cloud = "aws"
	GCP       Cloud = "gcp"
	Azure     Cloud = "azure"
	DrainOnly Cloud = "none"
)

// Declaration is what the reference page says of one annotation.
type Declaration struct {
	Name   string
	Clouds []Cloud
	// Default is read in place of an absent value. Where no one value would do,
	// Absent says in words what happens instead.
	Default, Absent string
	// Meaning is Markdown, without a closing full stop.
	Meaning string
	// Exposure marks an annotation that limits who can reach the balancer, so
	// that a misspelling of it refuses the Service.
	Exposure bool
	// ReadEmpty passes an empty value to the parser. Otherwise it counts as
	// absent, which is what a Helm template with no value means.
	ReadEmpty bool

	typeName string
	// lost is what would change if an annotation that is not honoured were ignored.
	lost string
}

// declared is filled while the package is initialised.
var declared = map[string]Declaration{}

func register(d Declaration) {
	if _, doubled := declared[d.Name]; doubled || len(d.Clouds) == 0 {
		panic(fmt.Sprintf("annotation %s needs one declaration, with its clouds", d.Name))
	}
	declared[d.Name] = d
}

func (d Declaration) appliesTo(cloud Cloud) bool { return slices.Contains(d.Clouds, cloud) }

// Key is a declared annotation whose value is a T.
type Key[T any] struct {
	Declaration
	parse    func(string) (T, error)
	fallback T
}

func declare[T any](kind Type[T], d Declaration) Key[T] {
	d.typeName = kind.Name
	register(d)
	key := Key[T]{Declaration: d, parse: kind.Parse}
	if d.Default != "" {
		var err error
		if key.fallback, err = kind.Parse(d.Default); err != nil {
			panic(fmt.Sprintf("annotation %s: default: %v", d.Name, err))
		}
	}
	return key
}

// refuse declares annotations that are not honoured and cannot safely be
// ignored. lost completes "ignoring it would change …".
func refuse(cloud Cloud, lost string, names ...string) {
	for _, name := range names {
		register(Declaration{Name: name, Clouds: []Cloud{cloud}, lost: lost})
	}
}

// tolerate declares annotations that ask for what is built anyway, or that the
// vendor's tools add by themselves. They get no warning.
func tolerate(cloud Cloud, meaning string, names ...string) {
	for _, name := range names {
		register(Declaration{Name: name, Clouds: []Cloud{cloud}, Meaning: meaning, typeName: "Anything"})
	}
}

var cloudNames = map[Cloud]string{AWS: "AWS", GCP: "Google Cloud", Azure: "Azure", DrainOnly: "drain-only mode"}

func cloudList(clouds []Cloud) string {
	names := make([]string, len(clouds))
	for i, cloud := range clouds {
		names[i] = cloudNames[cloud]
	}
	return strings.Join(names, ", ")
}
