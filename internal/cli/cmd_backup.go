package cli

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/cli/backup"
	"github.com/muster-scheduler/muster/internal/cli/render"
)

func (c *cli) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Copy all of Muster's streams and buckets to a new folder",
		Long: `Copy all of Muster's streams and buckets to a new folder.

Stop the services first, and leave NATS up. Members go on running, and clients may go on
submitting. The backup holds whatever secrets job files do.`,
		Example: `  muster backup /backups/monday`,
		Args:    cobra.ExactArgs(1),
	}
	return c.operatorCommand(cmd, func(ctx context.Context, js jetstream.JetStream, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		manifest, err := backup.Save(ctx, js, args[0])
		if err != nil {
			return err
		}
		return c.printBackup(manifest, "Saved")
	})
}

// printBackup lists the streams of a backup. The verb is "Saved" or "Restored".
func (c *cli) printBackup(manifest backup.Manifest, verb string) error {
	if c.wantsJSON() {
		return c.stdout.JSON(manifest)
	}
	rows := [][]string{{"STREAM", "MESSAGES", "BYTES"}}
	for _, stream := range manifest.Streams {
		rows = append(rows, []string{stream.Name, strconv.FormatUint(stream.Messages, 10), strconv.FormatUint(stream.Bytes, 10)})
	}
	err := c.stdout.Table(rows)
	c.stdout.Line("%s the state of %s.", verb, render.Timestamp(&manifest.TakenAt))
	return err
}
