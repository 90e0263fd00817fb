package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/app"
)

func (c *cli) devCommand() *cobra.Command {
	var d daemon
	var port uint16
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run NATS and every service in this process, until stopped",
		Long: `Run NATS and every service in this process, on loopback, until stopped.

Once ready it writes NATS_URL, with the token, to the file env in --data. Members go on
running when it stops, and a restart on the same folder takes them up again.`,
		Example: `  muster dev
  muster dev --config muster.yaml --data /tmp/muster --port 0`,
		Args: cobra.NoArgs,
		RunE: c.action(func(ctx context.Context, _ []string) error { return c.dev(ctx, d, int(port)) }),
	}
	d.flags(cmd, "dev", "warn")
	cmd.Flags().Uint16Var(&port, "port", nats.DefaultPort, "the port for NATS; 0 picks a free one")
	return cmd
}

func (c *cli) dev(ctx context.Context, d daemon, port int) error {
	options, err := c.options(d)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	lock, err := app.Lock(d.data)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // it goes with the process in any case

	// The file says that we are ready, so one left by a crash must go first.
	env := filepath.Join(d.data, "env")
	if err := os.RemoveAll(env); err != nil {
		return err
	}
	token, err := devToken(filepath.Join(d.data, "token"))
	if err != nil {
		return err
	}
	muster, err := app.Embed(ctx, options, port, token)
	if err != nil {
		return err
	}
	defer muster.Close()
	health, err := d.serveHealth(muster.App)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(env, fmt.Appendf(nil, "NATS_URL=nats://%s@%s\n", token, muster.Server.Addr()), 0o600); err != nil {
		return err
	}

	c.stdout.line("Muster is ready. NATS is on %s, and metrics on %s/metrics.", muster.Server.Addr(), health)
	if d.data == stateDir("dev") {
		c.stdout.line("In another terminal, try:  muster submit FILE")
		c.stdout.line("For other NATS clients:    set -a; . %q; set +a", env)
	} else {
		c.stdout.line("In another terminal, first run:  set -a; . %q; set +a", env)
	}
	<-ctx.Done()
	c.stdout.line("Stopping. Running members go on; start muster dev again to take them up.")
	return os.Remove(env)
}

// devToken stays the same across restarts, so that clients can reconnect.
func devToken(path string) (string, error) {
	token, err := os.ReadFile(path)
	if text := strings.TrimSpace(string(token)); text != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	text := rand.Text()
	return text, renameio.WriteFile(path, []byte(text), 0o600)
}
