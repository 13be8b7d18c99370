// Package azure tests the Azure provider through the real SDK, against the simulator.
package azure
