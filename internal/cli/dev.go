package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

func (c *cli) devCommand() *cobra.Command {
	var d daemon
	var port, httpPort uint16
	var noSync bool
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run NATS and every service in this process, until stopped",
		Long: `Run NATS and every service in this process, on loopback, until stopped.

Once ready it prints a link to the page, and writes NATS_URL and MUSTER_HTTP, each with its
token, to the file env in --data. Members go on running when it stops, and a restart on the
same folder takes them up again. Each write is synced to disk before it is acknowledged.`,
		Example: `  muster dev
  muster dev --config muster.yaml --data /tmp/muster --port 0`,
		Args: cobra.NoArgs,
		RunE: c.action(func(ctx context.Context, _ []string) error { return c.dev(ctx, d, int(port), int(httpPort), noSync) }),
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if port == nats.DefaultPort && !cmd.Flags().Changed("http-port") {
			httpPort = web.DefaultPort
		}
	}
	d.flags(cmd, "dev", "warn")
	cmd.Flags().Uint16Var(&port, "port", nats.DefaultPort, "the port for NATS; 0 picks a free one")
	cmd.Flags().Uint16Var(&httpPort, "http-port", 0, fmt.Sprintf("the port for the page and the API (default: %d, or a free one with another --port)", web.DefaultPort))
	cmd.Flags().BoolVar(&noSync, "no-sync", false, "do not sync each write: faster, but a power cut loses up to 2 minutes; for throwaway runs and benchmarks")
	return cmd
}

func (c *cli) dev(ctx context.Context, d daemon, port, httpPort int, noSync bool) error {
	options, err := c.options(d)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	options.Sync = !noSync
	var lock io.Closer
	if err := app.WhenRoom(ctx, options.Log, func() (err error) {
		lock, err = app.Lock(d.data)
		return err
	}); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // it goes with the process in any case

	// The file says that we are ready, so one left by a crash must go first.
	env := filepath.Join(d.data, "env")
	if err := os.RemoveAll(env); err != nil {
		return err
	}
	var token string
	var access web.Access
	for name, to := range map[string]*string{"token": &token, "http-token": &access.Token, "http-read-token": &access.ReadToken} {
		if err := app.WhenRoom(ctx, options.Log, func() (err error) {
			*to, err = devToken(filepath.Join(d.data, name))
			return err
		}); err != nil {
			return err
		}
	}
	if err := app.WhenRoom(ctx, options.Log, func() error { return app.CheckRoom(d.data) }); err != nil {
		return err
	}
	muster, err := app.Embed(ctx, options, port, token)
	if errors.Is(err, app.ErrCannotWrite) {
		return d.restartWhenRoom(ctx, options.Log, err)
	}
	if err != nil {
		return err
	}
	defer muster.Close()
	health, err := d.serveHealth(muster.App)
	if err != nil {
		return err
	}
	addr, err := muster.ServeWeb(fmt.Sprint("127.0.0.1:", httpPort), access)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-port", err)
	}
	variables := fmt.Appendf(nil, "NATS_URL=nats://%s@%s\nMUSTER_HTTP=http://%s@%s\n", token, muster.Server.Addr(), access.Token, addr)
	if err := app.WhenRoom(ctx, options.Log, func() error { return renameio.WriteFile(env, variables, 0o600) }); err != nil {
		return err
	}

	c.stdout.line("Muster is ready. NATS is on %s, and metrics on %s/metrics.", muster.Server.Addr(), health)
	c.stdout.line("See it in a browser:  http://%s/#token=%s", addr, access.ReadToken)
	if d.data == stateDir("dev") {
		c.stdout.line("In another terminal, try:  muster submit FILE")
		c.stdout.line("For other NATS clients:    set -a; . %q; set +a", env)
	} else {
		c.stdout.line("In another terminal, first run:  set -a; . %q; set +a", env)
	}
	select {
	case <-ctx.Done():
	case <-muster.Server.Writing.Done():
		// The ports stay the same, so that clients reconnect.
		if err := d.restartWhenRoom(ctx, options.Log, context.Cause(muster.Server.Writing),
			"--port="+portOf(muster.Server.Addr()), "--http-port="+portOf(addr), "--metrics-addr="+strings.TrimPrefix(health, "http://"),
		); err != nil {
			return err
		}
	}
	c.stdout.line("Stopping. Running members go on; start muster dev again to take them up.")
	return os.Remove(env)
}

func portOf(addr net.Addr) string {
	_, port, _ := net.SplitHostPort(addr.String()) // a listener's always has one
	return port
}

// restartWhenRoom runs the command anew in this process, with more flags. To the store and the members
// that is as a kill and a start would be. It returns nil if ctx ends first.
func (d daemon) restartWhenRoom(ctx context.Context, log *slog.Logger, cause error, flags ...string) error {
	log.Error("Muster pauses until the disk has room, and members go on running", "error", cause)
	for said := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second / 2):
		}
		if app.CheckRoom(d.data) != nil {
			continue
		}
		_, err := loadConfig(d.config)
		if err == nil {
			break
		}
		if !said {
			log.Error("Muster cannot start again until its configuration is mended", "error", err)
		}
		said = true
	}
	log.Warn("the disk has room again, and Muster starts again")
	self, err := os.Executable()
	if err == nil {
		err = syscall.Exec(self, slices.Concat(os.Args, flags), os.Environ())
	}
	return fmt.Errorf("start again after a full disk: %w; start muster dev yourself, and it takes up its members", err)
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
