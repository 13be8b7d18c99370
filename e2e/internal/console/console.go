// Package console is a person with an owner's rights in a simulated account.
// It uses only the cloud's API, and knows of Lameduck only the names and tags
// in its manual.
package console

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"
)

// retryPause is the longest wait for a cloud that is busy.
const retryPause = 200 * time.Millisecond

// Console acts on one account.
type Console interface {
	// Inventory reads every resource of the kinds that Lameduck writes, whoever owns it.
	Inventory(ctx context.Context) (Inventory, error)
	// PlantLookAlikes makes resources that could pass for the cluster's orphans, and are not.
	PlantLookAlikes(ctx context.Context) error
	// Edits change the balancer of the Service with that UID, and leave it serving.
	Edits(uid string) []Damage
	// Deletions remove ever more of it.
	Deletions(uid string) []Damage
}

// Account says where the API is, and which cluster to meddle with.
type Account struct {
	Client  *http.Client
	URL     string
	Cluster string
}

// Damage is one change to a balancer with a single port.
type Damage struct {
	// Name completes "a person ...".
	Name string
	// Do returns once the cloud has carried the change out.
	Do func(context.Context) error
	// LosesAddress says that the cloud takes the address back.
	LosesAddress bool
}

// lookAlikeService is the Service that every look-alike claims to serve.
const lookAlikeService = "default/web"

// lookAlike is a foreign balancer.
type lookAlike struct {
	// cluster is empty for a person's copy, which bears the cluster's own names but no mark of it.
	cluster, uid string
}

func (a Account) lookAlikes() []lookAlike {
	return []lookAlike{
		{a.Cluster + "-old", "00000000-0000-4000-8000-000000000001"},
		{strings.ToUpper(a.Cluster), "00000000-0000-4000-8000-000000000002"},
		{"", "00000000-0000-4000-8000-000000000003"},
	}
}

func (l lookAlike) marks(clusterKey, serviceKey, uidKey string) map[string]string {
	marks := map[string]string{serviceKey: lookAlikeService, uidKey: l.uid}
	if l.cluster != "" {
		marks[clusterKey] = l.cluster
	}
	return marks
}

// balancerName is the rule on AWS and Google Cloud.
func balancerName(cluster, uid string) string { return "lameduck-" + digest(cluster+"\x00"+uid) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// inOrder joins steps, and stops at the first that fails.
func inOrder(steps ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}
