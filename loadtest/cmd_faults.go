package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/trial"
)

func faultsCommand() *cobra.Command {
	var f trial.Faults
	cmd := &cobra.Command{
		Use:     "faults",
		Short:   "Inject faults under load, and check the invariants",
		Example: "  loadtest faults --seed 7 --gangs 20000 --faults 100",
		PreRunE: func(*cobra.Command, []string) error {
			for _, kind := range f.Kinds {
				if !slices.Contains(faults.Kinds(), kind) {
					return fmt.Errorf("--kinds: there is no fault %q; choose from %s", kind, strings.Join(faults.Kinds(), ", "))
				}
			}
			if f.Gangs < 1 || f.Outstanding < 1 || f.Faults < 0 || f.Rate < 0 || f.Replicas < 2 || len(f.Kinds) == 0 {
				return errors.New("--gangs and --outstanding must be at least 1, --faults and --rate at least 0, --replicas at least 2, and --kinds not empty")
			}
			return nil
		},
	}
	cmd.Flags().Uint64Var(&f.Seed, "seed", 1, "picks the gangs and the faults")
	cmd.Flags().IntVar(&f.Gangs, "gangs", 1000, "the least number of gangs; load goes on until the last fault is undone")
	cmd.Flags().IntVar(&f.Faults, "faults", len(faults.Kinds()), "the number of faults")
	cmd.Flags().StringSliceVar(&f.Kinds, "kinds", faults.Kinds(), "the kinds of fault")
	cmd.Flags().IntVar(&f.Replicas, "replicas", 2, "processes of each service")
	cmd.Flags().Float64Var(&f.Rate, "rate", 0, "gangs a second (default: flat out)")
	cmd.Flags().IntVar(&f.Outstanding, "outstanding", 300, "the most gangs that are submitted and have not ended")
	return onRig(cmd, &f)
}
