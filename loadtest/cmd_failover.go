package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
)

func failoverCommand() *cobra.Command {
	var settings experiment.Failover
	cmd := &cobra.Command{Use: "failover", Short: "Time how soon placement resumes after a pool's owner is killed"}
	cmd.Flags().IntVar(&settings.Waiting, "waiting", 10_000, "gangs in the pool's line")
	cmd.Flags().IntVar(&settings.Kills, "kills", 5, "how often to kill the owner")
	cmd.Flags().IntVar(&settings.Replicas, "replicas", 2, "processes of each service")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if settings.Waiting < 0 || settings.Kills < 1 || settings.Replicas < 2 {
			return errors.New("--waiting must be at least 0, --kills at least 1, and --replicas at least 2")
		}
		return nil
	}
	return withExperiment(cmd, &settings)
}
