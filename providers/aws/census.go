package aws

import (
	"context"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const censusLife = time.Minute

// census counts the region's target groups once for many Services, since AWS has no
// filter and every Service's first Ensure needs to know. It holds only for a
// balancer that this process has not changed.
type census struct {
	mu      pace.Mutex
	takenAt time.Time
	// groups is keyed by balancer name.
	groups map[string]int
}

func (c *census) groupsOf(ctx context.Context, a *account, balancerName string) (int, error) {
	if err := c.mu.Lock(ctx); err != nil {
		return 0, err
	}
	defer c.mu.Unlock()
	if time.Since(c.takenAt) > censusLife {
		groups, err := a.targetGroups(ctx, "", namePrefix)
		if err != nil {
			return 0, err
		}
		c.takenAt, c.groups = time.Now(), map[string]int{}
		for _, g := range groups {
			c.groups[g.balancerName()]++
		}
	}
	return c.groups[balancerName], nil
}

// balancerName is meaningful for a group whose name starts with namePrefix.
func (g targetGroup) balancerName() string { return g.name[:strings.LastIndex(g.name, "-")] }
