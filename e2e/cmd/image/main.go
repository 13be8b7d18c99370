// Command image writes Lameduck's container image as an archive.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/lameduck-lb/lameduck/e2e/internal/image"
)

func main() {
	product := image.Lameduck
	flag.StringVar(&product.Name, "name", product.Name, "the image's REPOSITORY:TAG")
	bin := flag.String("bin", "bin", "the folder that holds the programs")
	output := flag.String("output", "lameduck-image.tar", "the archive to write")
	flag.Parse()
	if err := product.Write(*bin, *output); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Printf("Wrote %s to %s\n", product.Name, *output)
}
