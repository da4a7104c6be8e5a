//go:build ignore

package main

import (
	"fmt"
	"os"
)

// main is that of a side; see baseline.go.
func main() {
	if err := serveErrands(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
