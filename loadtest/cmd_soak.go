package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/trial"
)

func soakCommand() *cobra.Command {
	var s trial.Soak
	cmd := &cobra.Command{Use: "soak", Short: "Hold a steady load, and see whether anything grows"}
	cmd.Flags().Uint64Var(&s.Seed, "seed", 1, "picks the gangs")
	cmd.Flags().DurationVar(&s.Duration, "duration", 20*time.Minute, "how long to hold the load")
	cmd.Flags().Float64Var(&s.Rate, "rate", 20, "gangs a second")
	cmd.Flags().IntVar(&s.Replicas, "replicas", 2, "processes of each service")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if s.Duration <= 0 || s.Rate <= 0 || s.Replicas < 1 {
			return errors.New("--duration, --rate and --replicas must be above 0")
		}
		return nil
	}
	return onRig(cmd, &s)
}
