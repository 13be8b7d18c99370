package awssim

import (
	"cmp"
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	maxTags = 50
	// maxARNs is how many resources one ELB request may name.
	maxARNs = 20
)

type tags map[string]string

var elbTagText = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)

func readTags(svc *service, entries []params) (tags, error) {
	read := tags{}
	for _, entry := range entries {
		key, value := entry.get("Key"), entry.get("Value")
		_, repeated := read[key]
		code := svc.pick("ValidationError", "InvalidParameterValue")
		switch {
		case key == "" || utf8.RuneCountInString(key) > 127 || utf8.RuneCountInString(value) > 255:
			return nil, refuse(code, "Tag '%s' needs a key of 1 to 127 characters and a value of at most 255", key)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return nil, refuse(code, "Tag keys starting with 'aws:' are reserved for internal use")
		case svc == elbService && !elbTagText.MatchString(key+value):
			return nil, refuse(code, "Tag '%s' must satisfy the pattern %s", key, elbTagText)
		case repeated:
			return nil, refuse(svc.pick("DuplicateTagKeys", code), "Tag key '%s' was given more than once", key)
		}
		read[key] = value
	}
	return read, addToAll(svc, []tags{{}}, read)
}

func (s *service) pick(elbCode, ec2Code string) string {
	if s == elbService {
		return elbCode
	}
	return ec2Code
}

func readELBTags(p params) (tags, error) {
	entries := p.structs("Tags.member")
	if p.has("Tags") && len(entries) == 0 {
		return nil, invalid("Value '[]' at 'tags' must have length greater than or equal to 1")
	}
	return readTags(elbService, entries)
}

// addToAll tags every resource, or none if one would have too many.
func addToAll(svc *service, resources []tags, added tags) error {
	for _, existing := range resources {
		merged := maps.Clone(existing)
		maps.Copy(merged, added)
		if len(merged) > maxTags {
			return refuse(svc.pick("TooManyTags", "TagLimitExceeded"), "A resource may have at most %d tags", maxTags)
		}
	}
	for _, existing := range resources {
		maps.Copy(existing, added)
	}
	return nil
}

func readTagSpecifications(p params, kind string) (tags, error) {
	var entries []params
	for _, specification := range p.structs("TagSpecification") {
		if given := specification.get("ResourceType"); given != kind {
			return nil, refuse("InvalidParameterValue", "'%s' is not a valid taggable resource type for this operation", given)
		}
		entries = append(entries, specification.structs("Tag")...)
	}
	return readTags(ec2Service, entries)
}

func (c *Cloud) tagsOf(arn string) (tags, error) {
	switch {
	case c.targetGroups.takes(arn):
		g, err := c.targetGroups.find(arn)
		return cmp.Or(g, &targetGroup{}).tags, err
	case c.listeners.takes(arn):
		l, err := c.listeners.find(arn)
		return cmp.Or(l, &listener{}).tags, err
	}
	b, err := c.balancers.find(arn)
	return cmp.Or(b, &balancer{}).tags, err
}

func (c *Cloud) elbTags(p params) ([]tags, error) {
	arns := p.strings("ResourceArns.member")
	if len(arns) == 0 || len(arns) > maxARNs {
		return nil, invalid("Between 1 and %d resource ARNs must be specified", maxARNs)
	}
	var found []tags
	for _, arn := range arns {
		existing, err := c.tagsOf(arn)
		if err != nil {
			return nil, err
		}
		found = append(found, existing)
	}
	return found, nil
}

func (c *Cloud) addTags(p params) (elements, error) {
	resources, err := c.elbTags(p)
	if err != nil {
		return nil, err
	}
	added, err := readELBTags(p)
	if err != nil {
		return nil, err
	}
	return nil, addToAll(elbService, resources, added)
}

func (c *Cloud) removeTags(p params) (elements, error) {
	resources, err := c.elbTags(p)
	for _, existing := range resources {
		for _, key := range p.strings("TagKeys.member") {
			delete(existing, key)
		}
	}
	return nil, err
}

func (c *Cloud) describeTags(p params) (elements, error) {
	resources, err := c.elbTags(p)
	arns := p.strings("ResourceArns.member")
	descriptions := parent("TagDescriptions")
	for i, existing := range resources {
		descriptions.children = append(descriptions.children, parent("member", text("ResourceArn", arns[i]), pairs("Tags", existing)))
	}
	return elements{descriptions}, err
}

// pairs renders ELB's tags and attributes.
func pairs(name string, values map[string]string) element {
	return members(name, sortedKeys(values), func(key string) elements {
		return elements{text("Key", key), text("Value", values[key])}
	})
}

func (t tags) tagSet() element {
	return items("tagSet", sortedKeys(t), func(key string) elements {
		return elements{text("key", key), text("value", t[key])}
	})
}

func (c *Cloud) ec2Tags(id string) (tags, error) {
	switch {
	case id == VPC:
		return c.vpcTags, nil
	case c.subnets[id] != nil:
		return c.subnets[id].tags, nil
	case c.machines[id] != nil:
		return c.machines[id].tags, nil
	case c.securityGroups[id] != nil:
		return c.securityGroups[id].tags, nil
	case c.elasticIPs[id] != nil:
		return c.elasticIPs[id].tags, nil
	}
	return nil, notFound(id)
}

func (c *Cloud) createTags(p params) (elements, error) {
	if !p.has("ResourceId.1") || !p.has("Tag.1") {
		return nil, refuse("MissingParameter", "The request must contain the parameters resourceIdSet and tagSet")
	}
	resources, err := lookUp(p.strings("ResourceId"), c.ec2Tags)
	if err != nil {
		return nil, err
	}
	added, err := readTags(ec2Service, p.structs("Tag"))
	if err != nil {
		return nil, err
	}
	return ec2Done, addToAll(ec2Service, resources, added)
}

func (c *Cloud) deleteTags(p params) (elements, error) {
	resources, err := lookUp(p.strings("ResourceId"), c.ec2Tags)
	for _, existing := range resources {
		if !p.has("Tag.1") {
			clear(existing)
		}
		for _, entry := range p.structs("Tag") {
			if key := entry.get("Key"); !entry.has("Value") || entry.get("Value") == existing[key] {
				delete(existing, key)
			}
		}
	}
	return ec2Done, err
}
