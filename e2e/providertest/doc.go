// Package providertest runs each provider, through its cloud's real SDK, against
// that cloud's simulator. It holds only tests, which need no root.
package providertest
