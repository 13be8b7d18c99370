// Package moto runs the AWS provider against moto, a mock of AWS that others
// maintain, as a second opinion on the requests that the simulator accepts. It
// holds only tests, which need no root.
package moto
