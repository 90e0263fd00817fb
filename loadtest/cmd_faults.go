package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/faults"
)

func faultsCommand() *cobra.Command {
	var settings experiment.Faults
	cmd := &cobra.Command{
		Use:     "faults",
		Short:   "Inject faults under load, and check the invariants",
		Example: "  loadtest faults --seed 7 --gangs 20000 --faults 100",
		PreRunE: func(*cobra.Command, []string) error { return checkFaultsFlags(settings) },
	}
	cmd.Flags().Uint64Var(&settings.Seed, "seed", 1, "picks the gangs and the faults")
	cmd.Flags().IntVar(&settings.Gangs, "gangs", 1000, "the least number of gangs; load goes on until the last fault is undone")
	cmd.Flags().IntVar(&settings.Faults, "faults", len(faults.Kinds()), "the number of faults")
	cmd.Flags().StringSliceVar(&settings.Kinds, "kinds", faults.Kinds(), "the kinds of fault")
	cmd.Flags().IntVar(&settings.Replicas, "replicas", 2, "processes of each service")
	cmd.Flags().Float64Var(&settings.Rate, "rate", 0, "gangs a second (default: flat out)")
	cmd.Flags().IntVar(&settings.Outstanding, "outstanding", 300, "the most gangs that are submitted and have not ended")
	return withExperiment(cmd, &settings)
}

func checkFaultsFlags(settings experiment.Faults) error {
	for _, kind := range settings.Kinds {
		if !slices.Contains(faults.Kinds(), kind) {
			return fmt.Errorf("--kinds: there is no fault %q; choose from %s", kind, strings.Join(faults.Kinds(), ", "))
		}
	}
	badLoad := settings.Gangs < 1 || settings.Outstanding < 1 || settings.Rate < 0
	badFaults := settings.Faults < 0 || len(settings.Kinds) == 0
	if badLoad || badFaults || settings.Replicas < 2 {
		return errors.New("--gangs and --outstanding must be at least 1, --faults and --rate at least 0, " +
			"--replicas at least 2, and --kinds not empty")
	}
	return nil
}
