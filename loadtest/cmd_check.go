package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/check"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Check a saved history against the eight invariants",
		Args:  cobra.ExactArgs(1),
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		recorded, err := history.Load(args[0])
		if err != nil {
			return err
		}
		result := check.Check(recorded)
		printErr := output.print(cmd.OutOrStdout(), result)
		return errors.Join(printErr, result.Err())
	}
	return cmd
}
