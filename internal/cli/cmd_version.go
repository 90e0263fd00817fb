package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// versionInfo is the JSON output of muster version.
type versionInfo struct {
	Version      string `json:"version"`
	StoredFormat int    `json:"storedFormat"`
	Go           string `json:"go"`
}

func (c *cli) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  muster version`,
		Args:    cobra.NoArgs,
		RunE: c.runE(func(context.Context, []string) error {
			info := versionInfo{Version: version(), StoredFormat: bus.Format, Go: runtime.Version()}
			if c.wantsJSON() {
				return c.stdout.JSON(info)
			}
			c.stdout.Line("muster %s, stored format %d, %s", info.Version, info.StoredFormat, info.Go)
			return nil
		}),
	}
	c.addOutputFlag(cmd)
	return cmd
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
