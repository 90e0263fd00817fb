// Muster is a gang scheduler: it starts a group of members all together or not at all.
package main

import (
	"os"

	"github.com/muster-scheduler/muster/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
