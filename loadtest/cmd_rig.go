package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/loadtest/rig"
	"github.com/muster-scheduler/muster/loadtest/trial"
)

// onRig gives a command the flags, the folder, the binary and the output that all which run a rig have.
func onRig(cmd *cobra.Command, t trial.Trial) *cobra.Command {
	var muster, parent string
	var keep bool
	as := format("text")
	cmd.Flags().StringVar(&muster, "muster", "", "the muster binary (default: build it from this checkout)")
	cmd.Flags().StringVar(&parent, "dir", os.TempDir(), "where to make the run's folder")
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the run's folder even if all is well")
	as.addTo(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx, progress := cmd.Context(), cmd.ErrOrStderr()
		o := rig.Options{Muster: muster}
		parent, err = filepath.Abs(parent)
		if err != nil {
			return err
		}
		o.Dir, err = os.MkdirTemp(parent, "muster-"+cmd.Name()+"-")
		if err != nil {
			return fmt.Errorf("%w; choose another --dir", err)
		}
		_, _ = fmt.Fprintln(progress, "the run's folder is", o.Dir)
		defer func() {
			if err == nil && !keep {
				err = os.RemoveAll(o.Dir)
			} else {
				_, _ = fmt.Fprintln(progress, "kept", o.Dir)
			}
		}()
		if o.Muster == "" {
			o.Muster = filepath.Join(o.Dir, "muster")
			if err := rig.Build(ctx, o.Muster); err != nil {
				return err
			}
		}
		found, err := t.Run(ctx, o, progress)
		if found == nil {
			return err
		}
		return errors.Join(err, as.print(cmd.OutOrStdout(), found), found.Err())
	}
	return cmd
}

func serverCommand() *cobra.Command {
	return &cobra.Command{
		Use: rig.ServerCommand + " CONFIG ADDR", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error { return rig.Serve(args[0], args[1]) },
	}
}
