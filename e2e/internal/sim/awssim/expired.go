package awssim

import "net/http"

// ServeExpired answers as the APIs do once the caller's session token has expired.
func ServeExpired(w http.ResponseWriter, r *http.Request) {
	status := http.StatusForbidden
	_, body := elbService.failure(refuse("ExpiredToken", "The security token included in the request is expired"))
	if r.PostFormValue("Version") == ec2Service.version {
		status, body = ec2Service.failure(refuse("RequestExpired", "Request has expired."))
	}
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	body.writeTo(w)
}
