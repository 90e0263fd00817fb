package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cluster/local"
)

// shimCommand is hidden, because only a local cluster runs it. It is the parent process of one member.
func shimCommand() *cobra.Command {
	return &cobra.Command{
		Use:    local.ShimCommand + " DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := local.Shim(args[0]); err != nil {
				return exitError{exitFailed, err}
			}
			return nil
		},
	}
}
