package azuresim

import (
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// resource is what balancers, public IPs and the security group have in common.
// Their children share it.
type resource struct {
	named
	etag    string
	running *operation
	// preexisting says that it was not made through the API.
	preexisting bool
	// failed says that the last write was stored and not carried out.
	failed bool
	// unread says that a write has ended since the last GET.
	unread bool
}

// versioned is a resource and its settings, which are replaced and never changed.
type versioned[Settings any] struct {
	resource
	// goal is what GET shows. A write changes it at once.
	goal Settings
	// settled is the outcome of the last write that succeeded.
	settled Settings
}

func (r *resource) state() *armnetwork.ProvisioningState {
	switch {
	case r.running == nil && r.failed:
		return new(armnetwork.ProvisioningStateFailed)
	case r.running == nil:
		return new(armnetwork.ProvisioningStateSucceeded)
	case r.running.deletes:
		return new(armnetwork.ProvisioningStateDeleting)
	}
	return new(armnetwork.ProvisioningStateUpdating)
}

func (c *Cloud) touch(r *resource) { r.etag = `W/"` + c.newGUID() + `"` }

func (c *Cloud) noteRead(r *resource) {
	if r.unread {
		r.unread = false
		c.followUps++
	}
}

func notFound(n named) error {
	return refuse(http.StatusNotFound, "ResourceNotFound", "The Resource '%s' was not found.", n.id)
}

func childNotFound(n named) error {
	return refuse(http.StatusNotFound, "NotFound", "Resource %s not found.", n.id)
}

// checkConditions applies If-Match and If-None-Match to a write. For a child,
// the ETag is the parent's and exists is its own.
func (r *resource) checkConditions(request *request, exists bool) error {
	match, noneMatch := request.header.Get("If-Match"), request.header.Get("If-None-Match")
	matches := func(etag string) bool { return etag == "*" && exists || etag == r.etag }
	if match != "" && !matches(match) || noneMatch != "" && matches(noneMatch) {
		return refuse(http.StatusPreconditionFailed, "PreconditionFailed", "The precondition does not hold for resource %s, whose etag is %s.", r.id, r.etag).
			because("PreconditionFailedEtagMismatch")
	}
	return nil
}

// checkWritable also refuses a write that would have to wait for another.
func (r *resource) checkWritable(request *request, exists bool) error {
	if err := r.checkConditions(request, exists); err != nil {
		return err
	}
	if r.running != nil {
		return contention("RetryableErrorDueToAnotherOperation", r.id)
	}
	return nil
}

func putStatus(existed bool) int {
	if existed {
		return http.StatusOK
	}
	return http.StatusCreated
}

type tags map[string]*string

func (t tags) plain() map[string]string {
	plain := map[string]string{}
	for key, text := range t {
		plain[key] = value(text)
	}
	return plain
}

// checkEnvelope validates what every top-level resource has.
func checkEnvelope(n named, location *string, t tags) error {
	if location == nil {
		return invalid("LocationRequired", "The location property is required for this definition.")
	}
	if !strings.EqualFold(strings.ReplaceAll(*location, " ", ""), Location) {
		return invalid("LocationNotAvailableForResourceType", "The location %q is not available. Use %s.", *location, Location)
	}
	if len(t) > 50 {
		return invalid("TooManyTags", "Resource %s has %d tags, and the limit is 50.", n.id, len(t))
	}
	for key, text := range t {
		if key == "" || len(key) > 512 || strings.ContainsAny(key, `<>%&\?/`) {
			return invalid("InvalidTagNameCharacters", `The tag name %q must be 1 to 512 characters, with none of <>%%&\?/.`, key)
		}
		if len([]rune(value(text))) > 256 {
			return invalid("InvalidTagValueLength", "The value of tag %q is longer than 256 characters.", key)
		}
	}
	return checkName(n.name)
}

func parseZones(owner string, given []*string) ([]string, error) {
	parsed := convert(given, value)
	for _, zone := range parsed {
		if err := oneOf(owner, "zone", zone, zones); err != nil {
			return nil, err
		}
	}
	slices.Sort(parsed)
	return parsed, nil
}

func pointers(texts []string) []*string {
	return convert(texts, func(text string) *string { return &text })
}

func reference(id string) *armnetwork.SubResource {
	if id == "" {
		return nil
	}
	return &armnetwork.SubResource{ID: &id}
}

func referenced(r *armnetwork.SubResource) string { return value(value(r).ID) }
