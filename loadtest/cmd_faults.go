package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// defaultLoads has the defaults of --gangs and --outstanding for each value of --on. Each makes a run of two or three minutes.
var defaultLoads = map[history.Platform]struct{ gangs, outstanding int }{
	history.Simulated:  {gangs: 1000, outstanding: 300},
	history.Kubernetes: {gangs: 150, outstanding: 30},
	history.Slurm:      {gangs: 100, outstanding: 15},
}

func faultsCommand() *cobra.Command {
	var settings experiment.Faults
	cmd := &cobra.Command{
		Use:     "faults",
		Short:   "Inject faults under load, and check the invariants",
		Example: "  loadtest faults --seed 7 --gangs 20000 --faults 100\n  loadtest faults --on slurm --gangs 1000 --faults 50",
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := setFaultsDefaults(&settings, cmd); err != nil {
				return err
			}
			return checkFaultsFlags(settings)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&settings.Platform), "on", string(history.Simulated), "what the gangs run on: simulated, kubernetes or slurm")
	flags.Uint64Var(&settings.Seed, "seed", 1, "picks the gangs and the faults")
	flags.IntVar(&settings.Gangs, "gangs", 0,
		"the least number of gangs; load goes on until the last fault is undone (default 1000; 150 on kubernetes, 100 on slurm)")
	flags.IntVar(&settings.Faults, "faults", 0, "the number of faults (default: one of each kind)")
	flags.StringSliceVar(&settings.Kinds, "kinds", nil, "the kinds of fault (default: all that --on allows)")
	flags.IntVar(&settings.Replicas, "replicas", 2, "processes of each service")
	flags.Float64Var(&settings.Rate, "rate", 0, "gangs a second (default: flat out)")
	flags.IntVar(&settings.Outstanding, "outstanding", 0,
		"the most gangs that are submitted and have not ended (default 300; 30 on kubernetes, 15 on slurm)")
	return withExperiment(cmd, &settings)
}

// setFaultsDefaults sets the defaults that depend on --on.
func setFaultsDefaults(settings *experiment.Faults, cmd *cobra.Command) error {
	flags := cmd.Flags()
	defaults, known := defaultLoads[settings.Platform]
	if !known {
		return fmt.Errorf("--on: there is no %q; choose simulated, kubernetes or slurm", settings.Platform)
	}
	if !flags.Changed("gangs") {
		settings.Gangs = defaults.gangs
	}
	if !flags.Changed("outstanding") {
		settings.Outstanding = defaults.outstanding
	}
	if !flags.Changed("kinds") {
		settings.Kinds = faults.Kinds(settings.Platform)
	}
	if !flags.Changed("faults") {
		settings.Faults = len(settings.Kinds)
	}
	return nil
}

func checkFaultsFlags(settings experiment.Faults) error {
	allowed := faults.Kinds(settings.Platform)
	for _, kind := range settings.Kinds {
		if !slices.Contains(allowed, kind) {
			return fmt.Errorf("--kinds: there is no fault %q with --on %s; choose from %s", kind, settings.Platform, strings.Join(allowed, ", "))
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
