package cli

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/backup"
)

func (c *cli) backupCommand() *cobra.Command {
	return c.operatorCommand(&cobra.Command{
		Use:   "backup FOLDER",
		Short: "Copy all of Muster's streams and buckets to a new folder",
		Long: `Copy all of Muster's streams and buckets to a new folder.

Stop the services first, and leave NATS up. Members go on running, and clients may go on
submitting. The backup holds whatever secrets job files do.`,
		Example: `  muster backup /backups/monday`,
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		manifest, err := backup.Save(ctx, js, args[0])
		if err != nil {
			return err
		}
		return c.printBackup(manifest, "Saved")
	})
}

func (c *cli) restoreCommand() *cobra.Command {
	var replicas uint8
	cmd := c.operatorCommand(&cobra.Command{
		Use:   "restore FOLDER",
		Short: "Put a backup into a NATS server that has none of Muster's streams",
		Long: `Put a backup into a NATS server that has none of Muster's streams.

Start the services only when it has succeeded. They leave running the members of any
gang that the backup does not know.`,
		Example: `  muster restore /backups/monday --server nats://TOKEN@new-nats:4222`,
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		manifest, err := backup.Restore(ctx, js, args[0], int(replicas))
		if err != nil {
			return err
		}
		return c.printBackup(manifest, "Restored")
	})
	cmd.Flags().Uint8Var(&replicas, "replicas", 0, "how many replicas each stream gets (default: as many as it had)")
	return cmd
}

func (c *cli) printBackup(manifest backup.Manifest, done string) error {
	if c.json() {
		return c.stdout.json(manifest)
	}
	rows := [][]string{{"STREAM", "MESSAGES", "BYTES"}}
	for _, s := range manifest.Streams {
		rows = append(rows, []string{s.Name, strconv.FormatUint(s.Messages, 10), strconv.FormatUint(s.Bytes, 10)})
	}
	err := c.stdout.table(rows)
	c.stdout.line("%s the state of %s.", done, clock(&manifest.TakenAt))
	return err
}
