package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
)

func shareCommand() *cobra.Command {
	var settings experiment.Share
	cmd := &cobra.Command{Use: "share", Short: "Compare one replica of each service with three"}
	cmd.Flags().Uint64Var(&settings.Seed, "seed", 1, "picks the gangs")
	cmd.Flags().IntVar(&settings.Gangs, "gangs", 5000, "gangs in each of the two runs")
	cmd.Flags().Float64Var(&settings.Rate, "rate", 0, "gangs a second (default: flat out)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if settings.Gangs < 1 || settings.Rate < 0 {
			return errors.New("--gangs must be at least 1, and --rate at least 0")
		}
		return nil
	}
	return withExperiment(cmd, &settings)
}
