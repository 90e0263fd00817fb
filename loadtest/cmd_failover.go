package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/trial"
)

func failoverCommand() *cobra.Command {
	var f trial.Failover
	cmd := &cobra.Command{Use: "failover", Short: "Time how soon placement resumes after a pool's owner is killed"}
	cmd.Flags().IntVar(&f.Waiting, "waiting", 10_000, "gangs in the pool's line")
	cmd.Flags().IntVar(&f.Kills, "kills", 5, "how often to kill the owner")
	cmd.Flags().IntVar(&f.Replicas, "replicas", 2, "processes of each service")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.Waiting < 0 || f.Kills < 1 || f.Replicas < 2 {
			return errors.New("--waiting must be at least 0, --kills at least 1, and --replicas at least 2")
		}
		return nil
	}
	return onRig(cmd, &f)
}
