// Loadtest puts load on Muster, injects faults, and checks its invariants.
// See docs/loadtest.md.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use:           "loadtest",
		Short:         "Put load on Muster, inject faults, and check its invariants",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(loadCommand(), configCommand(), checkCommand())
	root.AddCommand(faultsCommand(), failoverCommand(), shareCommand(), soakCommand(), speedCommand(), natsServerCommand())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Once the first signal has come, a second one ends the program at once.
	context.AfterFunc(ctx, stop)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "loadtest:", err)
		os.Exit(1)
	}
}
