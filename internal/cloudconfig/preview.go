package cloudconfig

import "github.com/lameduck-lb/lameduck/providers"

// Preview is what can be told from a config file without contacting anything.
type Preview struct {
	// Settings are those in effect, under the file's own keys and without secrets.
	Settings Settings
	// Warnings name what the file says in vain.
	Warnings []string
	// Plan is the provider's.
	Plan func(providers.Spec) (providers.Plan, error)
}

// Settings is a JSON object.
type Settings map[string]any

// OrNull prints as null if the text is empty.
func OrNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
