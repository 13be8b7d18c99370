package gcpsim

import (
	"net/http"
	"strings"
)

// ServeExpired answers as the API does once the caller's token has expired.
// The metadata server goes on handing that token out.
func ServeExpired(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, metadataPath) {
		serveProjectMetadata(w, r)
		return
	}
	body := bodyOf(refuse("authError", "Request had invalid authentication credentials. Expected OAuth 2 access token."))
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.Header().Set("WWW-Authenticate", `Bearer realm="https://accounts.google.com/", error="invalid_token"`)
	w.WriteHeader(body.Error.Code)
	_, _ = w.Write(encode(body)) // It fails only if the caller has hung up.
}
