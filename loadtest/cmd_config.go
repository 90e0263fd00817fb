package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/load"
)

func configCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Print a configuration that suits the load, for muster dev",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), load.Config)
			return err
		},
	}
}
