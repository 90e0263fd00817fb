package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/check"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func checkCommand() *cobra.Command {
	as := format("text")
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Check a saved history against the eight invariants",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := history.Load(args[0])
			if err != nil {
				return err
			}
			result := check.Check(h)
			return errors.Join(as.print(cmd.OutOrStdout(), result), result.Err())
		},
	}
	as.addTo(cmd)
	return cmd
}
