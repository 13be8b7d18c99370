package azure

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestEachCredentialSignsIn(t *testing.T) {
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte(azuresim.FederatedToken), 0o600))
	const wrong = "44444444-4444-4444-8444-444444444444"
	type keys = map[string]any
	secret := func(text string) keys {
		return keys{"useManagedIdentityExtension": false, "aadClientId": azuresim.ClientID, "aadClientSecret": text}
	}
	for name, c := range map[string]struct {
		config  keys
		env     map[string]string
		refused bool
	}{
		"system-assigned identity": {config: keys{"aadClientId": "msi", "aadClientSecret": "msi"}},
		"user-assigned identity":   {config: keys{"userAssignedIdentityID": azuresim.ClientID}},
		"unknown identity":         {config: keys{"userAssignedIdentityID": wrong}, refused: true},
		"client secret":            {config: secret(azuresim.ClientSecret)},
		"wrong client secret":      {config: secret(wrong), refused: true},
		"workload identity": {config: keys{
			"useFederatedWorkloadIdentityExtension": true, "aadClientId": azuresim.ClientID, "aadFederatedTokenFile": tokenFile, "userAssignedIdentityID": wrong,
		}},
		"the webhook's variables": {
			config: keys{"tenantId": wrong, "aadClientId": wrong, "userAssignedIdentityID": wrong},
			env:    map[string]string{"AZURE_TENANT_ID": azuresim.Tenant, "AZURE_CLIENT_ID": azuresim.ClientID, "AZURE_FEDERATED_TOKEN_FILE": tokenFile},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range c.env {
				t.Setenv(variable, value)
			}
			f := newFixture(t, azuresim.Options{})
			maps.Copy(f.config, c.config)
			f.restart()
			_, err := f.provider.List(t.Context())
			if !c.refused {
				must(t, err)
				return
			}
			f.wantRefusal(err, providers.ReasonPermissionDenied, "token")
			if strings.Contains(err.Error(), wrong) {
				t.Errorf("%q shows the credential", err)
			}
		})
	}
}

func documentedActions(t *testing.T) []string {
	text, err := os.ReadFile("../../../docs/azure.md")
	must(t, err)
	_, section, _ := strings.Cut(string(text), "## Role")
	_, block, _ := strings.Cut(section, "```json")
	var role struct{ Actions []string }
	must(t, json.NewDecoder(strings.NewReader(block)).Decode(&role))
	return role.Actions
}

// lifecycle makes every kind of call, and returns the first error.
func (f *fixture) lifecycle() error {
	ctx := f.t.Context()
	for _, spec := range []providers.Spec{service("shop"), internal("office")} {
		offer := func() error { return f.provider.SetTargets(ctx, spec.Owner, f.targets("node1")) }
		for _, step := range []func() error{
			func() error { _, err := f.tryEnsure(spec); return err },
			offer,
			func() error { _, err := f.provider.Observe(ctx, spec.Owner); return err },
			offer,
			func() error { _, err := f.provider.List(ctx); return err },
			func() error { return f.delete(spec) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestTheDocumentedRoleIsExactlyWhatIsNeeded(t *testing.T) {
	f := parallelFixture(t)
	must(t, f.lifecycle())
	if diff := cmp.Diff(f.Actions(), documentedActions(t)); diff != "" {
		t.Errorf("docs/azure.md is stale (-needed +documented):\n%s", diff)
	}
}

func TestAMissingActionIsNamed(t *testing.T) {
	t.Parallel()
	for _, action := range documentedActions(t) {
		t.Run(strings.TrimPrefix(action, "Microsoft.Network/"), func(t *testing.T) {
			f := parallelFixture(t)
			f.Deny(action)
			f.wantRefusal(f.lifecycle(), providers.ReasonPermissionDenied, "lacks "+action)
			if !slices.Contains([]string{"write", "action"}, filepath.Base(action)) {
				return
			}
			if _, err := f.provider.Observe(t.Context(), service("shop").Owner); errors.Is(err, providers.ErrNotFound) {
				f.wantNothingLeft()
			}
		})
	}
}
