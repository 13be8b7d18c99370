// Package gcp tests the Google Cloud provider through its real SDK against the simulator.
package gcp
