package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/speed"
)

func speedCommand() *cobra.Command {
	var settings speed.Speed
	cmd := &cobra.Command{Use: "speed", Short: "Measure the whole pipeline beside JetStream's floor"}
	cmd.Flags().IntVar(&settings.Gangs, "gangs", 10_000, "gangs over which the rate is measured")
	cmd.Flags().IntVar(&settings.Waiting, "waiting", 100_000, "gangs in the longest line")
	cmd.Flags().BoolVar(&settings.Replicated, "replicated", false, "use three servers that sync every write")
	cmd.Flags().StringSliceVar(&settings.Only, "only", nil, "some of the measures: "+strings.Join(speed.Measures(), ", "))
	cmd.Flags().StringVar(&settings.Profile, "profile", "", "write a CPU profile of Muster's rate to this file")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if settings.Gangs < 1 || settings.Waiting < 10 {
			return errors.New("--gangs must be at least 1, and --waiting at least 10")
		}
		return nil
	}
	return withExperiment(cmd, &settings)
}
