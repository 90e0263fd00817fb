package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (c *cli) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  muster version`,
		Args:    cobra.NoArgs,
		RunE: c.action(func(context.Context, []string) error {
			if c.json() {
				return c.stdout.json(struct {
					Version string `json:"version"`
					Format  int    `json:"storedFormat"`
					Go      string `json:"go"`
				}{version(), bus.Format, runtime.Version()})
			}
			c.stdout.line("muster %s, stored format %d, %s", version(), bus.Format, runtime.Version())
			return nil
		}),
	}
	c.outputFlag(cmd)
	return cmd
}
