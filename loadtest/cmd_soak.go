package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
)

func soakCommand() *cobra.Command {
	var settings experiment.Soak
	cmd := &cobra.Command{Use: "soak", Short: "Hold a steady load, and see whether anything grows"}
	cmd.Flags().Uint64Var(&settings.Seed, "seed", 1, "picks the gangs")
	cmd.Flags().DurationVar(&settings.Duration, "duration", 20*time.Minute, "how long to hold the load")
	cmd.Flags().Float64Var(&settings.Rate, "rate", 20, "gangs a second")
	cmd.Flags().IntVar(&settings.Replicas, "replicas", 2, "processes of each service")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if settings.Duration <= 0 || settings.Rate <= 0 || settings.Replicas < 1 {
			return errors.New("--duration, --rate and --replicas must be above 0")
		}
		return nil
	}
	return withExperiment(cmd, &settings)
}
