package azuresim

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The only credentials that the account accepts.
const (
	ClientID       = "33333333-3333-4333-8333-333333333333"
	ClientSecret   = "simulated-secret"
	FederatedToken = "simulated-federated-token"
	// Token is what every credential is exchanged for.
	Token = "simulated-access-token"
)

const (
	identityPath   = "/msi/token"
	identityHeader = "simulated-identity-header"
	tokenLife      = 24 * time.Hour
)

// serveIdentity answers, and returns true, if the request is for a token or for
// Entra's discovery document.
func serveIdentity(w http.ResponseWriter, r *http.Request) bool {
	tenant, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	authority := origin(r) + "/" + tenant
	switch {
	case r.URL.Path == identityPath:
		serveManagedIdentity(w, r)
	case path != "v2.0/.well-known/openid-configuration" && path != "oauth2/v2.0/token":
		return false
	case tenant != Tenant:
		refuseToken(w, http.StatusBadRequest, "invalid_tenant", "AADSTS90002: The tenant was not found.")
	case path == "oauth2/v2.0/token":
		serveEntraToken(w, r)
	default:
		writeJSON(w, http.StatusOK, map[string]string{
			"issuer":                 authority + "/v2.0",
			"authorization_endpoint": authority + "/oauth2/v2.0/authorize",
			"token_endpoint":         authority + "/oauth2/v2.0/token",
		})
	}
	return true
}

func serveManagedIdentity(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	switch client := query.Get("client_id"); {
	case r.Header.Get("X-Identity-Header") != identityHeader:
		refuseToken(w, http.StatusUnauthorized, "unauthorized_client", "The X-IDENTITY-HEADER header is missing or wrong.")
	case query.Get("resource") == "":
		refuseToken(w, http.StatusBadRequest, "invalid_request", "The resource parameter is missing.")
	case client != "" && client != ClientID:
		refuseToken(w, http.StatusBadRequest, "invalid_request", "Identity not found.")
	default:
		writeJSON(w, http.StatusOK, map[string]string{
			"access_token": Token, "token_type": "Bearer", "resource": query.Get("resource"), "client_id": ClientID,
			"expires_on": strconv.FormatInt(time.Now().Add(tokenLife).Unix(), 10),
		})
	}
}

func serveEntraToken(w http.ResponseWriter, r *http.Request) {
	field := r.PostFormValue
	switch {
	case field("grant_type") != "client_credentials" || !strings.Contains(field("scope"), "/.default"):
		refuseToken(w, http.StatusBadRequest, "invalid_request", "AADSTS1002012: Only client credentials with a /.default scope are accepted.")
	case field("client_id") != ClientID:
		refuseToken(w, http.StatusBadRequest, "unauthorized_client", "AADSTS700016: The application was not found in the directory.")
	case field("client_secret") != ClientSecret && field("client_assertion") != FederatedToken:
		refuseToken(w, http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret or assertion provided.")
	default:
		writeJSON(w, http.StatusOK, struct {
			Token     string `json:"access_token"`
			Type      string `json:"token_type"`
			ExpiresIn int    `json:"expires_in"`
		}{Token, "Bearer", int(tokenLife.Seconds())})
	}
}

func refuseToken(w http.ResponseWriter, status int, code, description string) {
	writeJSON(w, status, map[string]string{"error": code, "error_description": description})
}
