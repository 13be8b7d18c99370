package cloudconfig

import (
	"regexp"
	"strings"
)

// Hidden stands in for a secret.
const Hidden = "HIDDEN"

const hiddenKey = "(a key that may be a secret)"

var (
	credentialKey = regexp.MustCompile(`(?i)secret|password|access.?key|session.?token|private.?key`)
	// namePattern admits the few digits of a name, and not the many of a token.
	namePattern = regexp.MustCompile(`^[\pL_. -]{1,64}(?:[0-9][\pL_. -]{1,32})?[0-9]?$`)
	// harmlessStart ends where a second setting or a URL's password could begin.
	harmlessStart = regexp.MustCompile(`^[^=:@?{"\n]{0,80}`)
)

func showKey(key string) string {
	if !namePattern.MatchString(key) {
		return hiddenKey
	}
	return key
}

func showValue(text string) string {
	if start := harmlessStart.FindString(text); start != text {
		return start + "…"
	}
	return text
}

// HideInURL hides the user, the password, the query and the fragment of a URL or a path.
func HideInURL(text string) string {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if scheme += "://"; !hasScheme || strings.ContainsAny(scheme, "?#@") {
		scheme, rest = "", text
	}
	if i := strings.IndexAny(rest, "?#"); i >= 0 {
		if strings.Contains(rest[i:], "@") {
			// The password itself may hold the mark.
			return scheme + Hidden
		}
		rest = rest[:i+1] + Hidden
	}
	if i := strings.LastIndex(rest, "@"); i >= 0 {
		rest = Hidden + rest[i:]
	}
	return scheme + rest
}
