package azuresim

import (
	"net/http"
	"time"
)

// ServeExpired answers as ARM does once the caller's token has expired. The
// identity endpoints go on handing that token out. As in Azure, the message
// holds the time, so no two are alike.
func ServeExpired(w http.ResponseWriter, r *http.Request) {
	if serveIdentity(w, r) {
		return
	}
	const layout = "1/2/2006 3:04:05 PM"
	now := time.Now().UTC()
	failure := refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken",
		"The access token expiry UTC time '%s' is earlier than current UTC time '%s'.", now.Truncate(time.Hour).Format(layout), now.Format(layout))
	w.Header().Set("WWW-Authenticate", `Bearer authorization_uri="`+origin(r)+"/"+Tenant+`", error="invalid_token"`)
	writeJSON(w, failure.status, map[string]*refusal{"error": failure})
}
