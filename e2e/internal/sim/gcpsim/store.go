package gcpsim

import (
	"encoding/base64"
	"encoding/binary"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	servicePath = "/compute/v1/"
	// linkBase starts every link, wherever the API is served.
	linkBase = "https://www.googleapis.com" + servicePath

	projectLink = linkBase + "projects/" + Project
	regionLink  = projectLink + "/regions/" + Region
)

func zoneLink(zone string) string { return projectLink + "/zones/" + zone }

func relative(link string) string { return strings.TrimPrefix(link, linkBase) }

// parent drops a link's last element.
func parent(link string) string { return link[:strings.LastIndex(link, "/")] }

// meta is what all resources have.
type meta struct {
	Kind              string `json:"kind"`
	ID                string `json:"id"`
	CreationTimestamp string `json:"creationTimestamp"`
	Name              string `json:"name"`
	Description       string `json:"description,omitempty"`
	SelfLink          string `json:"selfLink"`
	Region            string `json:"region,omitempty"`
	Zone              string `json:"zone,omitempty"`
	Fingerprint       string `json:"fingerprint,omitempty"`

	// creating lasts until the insert is done, and busy while any write is not.
	creating, busy bool
	// next is what an unfinished update will make of the resource.
	next editable
}

func (m *meta) base() *meta { return m }

type resource interface{ base() *meta }

// store holds every resource but the operations.
type store struct {
	byLink map[string]resource
	// inOrder has the oldest first.
	inOrder []resource
}

// add gives a resource its identity and stores it.
func (c *Cloud) add(r resource, kind, link string) {
	m := r.base()
	*m = meta{
		Kind: kind, ID: c.newID(), CreationTimestamp: timestamp(c.now),
		Name: path.Base(link), Description: m.Description, SelfLink: link,
	}
	m.Region, m.Zone = locate(parent(parent(link)))
	c.resources.byLink[link] = r
	c.resources.inOrder = append(c.resources.inOrder, r)
}

func (c *Cloud) remove(r resource) {
	delete(c.resources.byLink, r.base().SelfLink)
	c.resources.inOrder = slices.DeleteFunc(c.resources.inOrder, func(other resource) bool { return other == r })
}

// locate returns the link of a scope as a region's or a zone's, or as neither.
func locate(scope string) (region, zone string) {
	switch path.Base(parent(scope)) {
	case "regions":
		return scope, ""
	case "zones":
		return "", scope
	}
	return "", ""
}

// find returns the zero T if no T has the link.
func find[T resource](c *Cloud, link string) T {
	found, _ := c.resources.byLink[link].(T)
	return found
}

// all lists the resources of a type, oldest first.
func all[T resource](c *Cloud) []T {
	var found []T
	for _, r := range c.resources.inOrder {
		if t, ok := r.(T); ok {
			found = append(found, t)
		}
	}
	return found
}

func (c *Cloud) newID() string { return strconv.FormatInt(c.random.Int64(), 10) }

func (c *Cloud) newFingerprint() string {
	return base64.URLEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, c.random.Uint64()))
}

// timestamp is in Pacific time, as Google's are.
func timestamp(t time.Time) string {
	return t.In(time.FixedZone("", -8*60*60)).Format("2006-01-02T15:04:05.000-07:00")
}
