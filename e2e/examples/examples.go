// Package examples holds the manifests that people and scenarios deploy in the lab.
package examples

import _ "embed" // For the manifests.

// Web is the test application's Deployment and Service.
//
//go:embed web.yaml
var Web string
