package azuresim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// refusal is ARM's error body, and the status that it travels with.
type refusal struct {
	Code    string    `json:"code"`
	Message string    `json:"message"`
	Details []refusal `json:"details,omitempty"`

	status     int
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.Code + ": " + r.Message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *refusal) because(detail string) *refusal {
	r.Details = append(r.Details, refusal{Code: detail, Message: r.Message})
	return r
}

func invalid(code, format string, args ...any) error {
	return refuse(http.StatusBadRequest, code, format, args...)
}

// notSimulated refuses what Azure may accept, so that nothing passes untested.
func notSimulated(what string) error {
	return invalid("NotSimulated", "The simulator does not model %s.", what)
}

func dangling(id, from string) error {
	return invalid("InvalidResourceReference", "Resource %q referenced by resource %s was not found.", id, from)
}

func contention(detail, id string) error {
	return refuse(http.StatusTooManyRequests, "RetryableError", "Another operation is updating resource %s.", id).because(detail)
}

// answer is a response that is not an error.
type answer struct {
	status int
	body   any
	// started is the operation that the caller should poll.
	started *operation
	// unfinished asks the caller to poll again.
	unfinished bool
}

func found(body any) (answer, error) { return answer{status: http.StatusOK, body: body}, nil }

func writeJSON(w http.ResponseWriter, status int, body any) {
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has hung up.
}

// decode reads a body into one of the SDK's models. These skip the fields that
// they do not know, which shows as a loss when they are encoded again.
func decode[Model any](body []byte) (Model, error) {
	var model Model
	var sent, kept any
	err := json.Unmarshal(body, &model)
	if err == nil {
		err = json.Unmarshal(body, &sent)
	}
	if err != nil {
		return model, invalid("InvalidRequestContent", "The request content could not be deserialized: %v.", err)
	}
	again, err := json.Marshal(model)
	if err == nil {
		err = json.Unmarshal(again, &kept)
	}
	if err != nil {
		return model, err
	}
	return model, checkKept("body", sent, kept)
}

func checkKept(path string, sent, kept any) error {
	switch sent := sent.(type) {
	case map[string]any:
		fields, _ := kept.(map[string]any)
		for name, field := range sent {
			if _, known := fields[name]; !known && field != nil {
				return invalid("InvalidRequestContent", "Could not find member %q on %s.", name, path)
			}
			if err := checkKept(path+"."+name, field, fields[name]); err != nil {
				return err
			}
		}
	case []any:
		items, _ := kept.([]any)
		for i, item := range sent {
			if item == nil || i >= len(items) {
				return invalid("InvalidRequestContent", "%s[%d] is null.", path, i)
			}
			if err := checkKept(fmt.Sprintf("%s[%d]", path, i), item, items[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// value reads one of the SDK's optional fields.
func value[T any](field *T) (zero T) { return valueOr(field, zero) }

func valueOr[T any](field *T, fallback T) T {
	if field == nil {
		return fallback
	}
	return *field
}

func convert[From, To any](items []From, change func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = change(item)
	}
	return converted
}

func oneOf[T ~string](owner, field string, given T, possible []T) error {
	if !slices.Contains(possible, given) {
		return invalid("InvalidRequestFormat", "%s has %s %q, which is not one of %v.", owner, field, given, possible)
	}
	return nil
}

func within(owner, field string, given, low, high int) error {
	if given < low || given > high {
		return invalid("InvalidRequestFormat", "%s has %s %d, which is not between %d and %d.", owner, field, given, low, high)
	}
	return nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,78}\w)?$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return invalid("InvalidResourceName", "Resource name %q is invalid. It can be up to 80 letters, digits, '_', '.' and '-', "+
			"must begin with a letter or digit, and must end with a letter, digit or '_'.", name)
	}
	return nil
}

// named is embedded in whatever is found by name or ID. Both ignore case.
type named struct{ id, name string }

func (n named) identity() named { return n }

func (n named) child(kind, name string) named { return named{n.id + "/" + kind + "/" + name, name} }

type identified interface{ identity() named }

func byID[T identified](items []T, id string) (none T) {
	for _, item := range items {
		if strings.EqualFold(item.identity().id, id) {
			return item
		}
	}
	return none
}

// without returns a copy of items that lacks the ID.
func without[T identified](items []T, id string) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return strings.EqualFold(item.identity().id, id) })
}

// with returns a copy of items in which item is added, or replaces its namesake.
func with[T identified](items []T, item T) []T {
	items = slices.Clone(items)
	for i, old := range items {
		if strings.EqualFold(old.identity().id, item.identity().id) {
			items[i] = item
			return items
		}
	}
	return append(items, item)
}
