package cli

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/backup"
)

func (c *cli) restoreCommand() *cobra.Command {
	var replicas uint8
	cmd := &cobra.Command{
		Use:   "restore FOLDER",
		Short: "Put a backup into a NATS server that has none of Muster's streams",
		Long: `Put a backup into a NATS server that has none of Muster's streams.

Start the services only when it has succeeded. They leave running the members of any
gang that the backup does not know.`,
		Example: `  muster restore /backups/monday --server nats://TOKEN@new-nats:4222`,
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().Uint8Var(&replicas, "replicas", 0, "how many replicas each stream gets (default: as many as it had)")
	return c.operatorCommand(cmd, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		manifest, err := backup.Restore(ctx, js, args[0], int(replicas))
		if err != nil {
			return err
		}
		return c.printBackup(manifest, "Restored")
	})
}
