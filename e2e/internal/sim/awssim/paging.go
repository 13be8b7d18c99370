package awssim

import "github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"

func elbPage[T any](c *Cloud, p params, name string, values []T, key func(T) string, render func(T) elements) (elements, error) {
	size, err := p.integer("PageSize", 400, 1, 400)
	if err != nil {
		return nil, err
	}
	served, next, ok := simkit.Page(values, key, p.get("Marker"), min(size, c.options.PageSize))
	if !ok {
		return nil, invalid("The marker '%s' is not valid", p.get("Marker"))
	}
	result := elements{members(name, served, render)}
	if next != "" {
		result = append(result, text("NextMarker", next))
	}
	return result, nil
}
