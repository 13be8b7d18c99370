// Command tool fetches programs into the tool cache and prints their paths.
// With no arguments it fetches all that the lab needs.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

func main() {
	programs := os.Args[1:]
	cache, err := tools.Ensure(context.Background(), os.Stderr, programs...)
	if err != nil {
		fmt.Fprintln(os.Stderr, "tool:", err)
		os.Exit(1)
	}
	for _, program := range programs {
		fmt.Println(cache.Path(program))
	}
}
