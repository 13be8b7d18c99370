package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
	"github.com/lameduck-lb/lameduck/providers"
)

const printConfigFlag = "print-config"

// libraryFlags are the manager library's that bear on Lameduck and can hold no
// secret. --cloud-config is left out, so that equal files print the same.
var libraryFlags = []string{
	"cloud-provider", "cluster-name", "concurrent-service-syncs", "bind-address", "secure-port", "kube-api-qps", "kube-api-burst",
	"leader-elect", "leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period",
	"leader-elect-resource-name", "leader-elect-resource-namespace",
}

// preview is what is known of the cloud before it is contacted.
type preview struct {
	cloudconfig.Preview
	// probe has the cloud's defaults filled in.
	probe healthprobe.Probe
}

// planner is a provider that can only plan. It notes the probe in the preview.
type planner struct {
	providers.Provider
	preview *preview
}

func (p *planner) Plan(spec providers.Spec) (providers.Plan, error) {
	plan, err := p.preview.Plan(spec)
	p.preview.probe = plan.Probe
	return plan, err
}

func (m *manager) printConfig(command *cobra.Command, ours *pflag.FlagSet) error {
	for _, warning := range m.preview.Warnings {
		fmt.Fprintln(command.ErrOrStderr(), "Warning:", warning)
	}
	// The flags point into the options.
	m.options.Probe = cmp.Or(m.preview.probe, m.options.Probe)
	m.options.Probe.Path = cloudconfig.HideInURL(m.options.Probe.Path)
	flags := cloudconfig.Settings{}
	ours.VisitAll(func(flag *pflag.Flag) { flags[flag.Name] = typed(flag.Value) })
	delete(flags, printConfigFlag)
	for _, name := range libraryFlags {
		flags[name] = typed(command.Flag(name).Value)
	}

	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(cloudconfig.Settings{"cloudConfig": m.preview.Settings, "flags": flags})
}

// typed returns a flag's value as the JSON type that fits it.
func typed(value pflag.Value) any {
	if list, isList := value.(pflag.SliceValue); isList {
		return append([]string{}, list.GetSlice()...)
	}
	if kind := value.Type(); kind == "bool" || strings.HasPrefix(kind, "int") || strings.HasPrefix(kind, "float") {
		return json.RawMessage(value.String())
	}
	return value.String()
}
