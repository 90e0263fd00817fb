package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cluster/local"
)

func (c *cli) runnerCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Launch the members of local clusters that set runner: true",
		Long: `Launch the members of local clusters that set runner: true.

It shares --data with bind and observe, and needs nothing else. Run it in a container of
its own, so that members outlive the services' containers and never see their credentials.`,
		Example: `  muster runner --data /var/lib/muster`,
		Args:    cobra.NoArgs,
		RunE: c.runE(func(ctx context.Context, _ []string) error {
			ctx, stop := untilSignal(ctx)
			defer stop()
			return local.Runner(ctx, dataDir, slog.New(slog.NewTextHandler(c.stderr, nil)))
		}),
	}
	cmd.Flags().StringVar(&dataDir, "data", defaultDataDir("serve"), "the folder that bind and observe use")
	return cmd
}
