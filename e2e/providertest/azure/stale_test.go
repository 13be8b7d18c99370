package azure

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestStaleReadsNeverGetAServingServiceRolledBack(t *testing.T) {
	t.Run("by the process that built it", func(t *testing.T) {
		f := parallelFixture(t)
		f.serve(service("shop"), "node1")
		f.outlastStaleReads()
	})
	t.Run("after a restart", func(t *testing.T) {
		f := parallelFixture(t)
		f.serve(service("shop"), "node1")
		f.restart()
		f.published = true
		f.outlastStaleReads()
	})
}

func (f *fixture) outlastStaleReads() {
	// Every read is from before the Service was made, and no write gets through.
	f.interceptWith(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case !strings.HasPrefix(r.URL.Path, "/subscriptions/"):
			return false
		case r.Method != http.MethodGet:
			http.Error(w, `{"error":{"code":"NotImplemented"}}`, http.StatusNotImplemented)
		case strings.Contains(r.URL.Path, "/networkSecurityGroups/"):
			fmt.Fprint(w, `{"etag":"old","properties":{}}`)
		default:
			http.Error(w, `{"error":{"code":"ResourceNotFound"}}`, http.StatusNotFound)
		}
		return true
	})
	if _, err := f.tryEnsure(service("shop")); err == nil {
		f.t.Fatal("it was built with no write")
	}
	f.interceptWith(nil)

	f.wantRefused(internal("shop"), providers.ReasonAddressChangeRefused, "internal")
	f.wantMembers("node1")
}
