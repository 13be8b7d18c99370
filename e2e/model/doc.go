// Package model runs the real controller and each real provider through random
// histories and faults, on a simulated clock. docs/faults.md describes it.
package model
