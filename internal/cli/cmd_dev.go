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

// devEnvFile is the file, in the data folder, that tells clients where muster dev listens. It exists only while dev is ready.
const devEnvFile = "env"

type devFlags struct {
	appFlags
	natsPort, httpPort uint16
	noSync             bool
}

func (c *cli) devCommand() *cobra.Command {
	var flags devFlags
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
		PreRun: func(cmd *cobra.Command, _ []string) {
			if flags.natsPort == nats.DefaultPort && !cmd.Flags().Changed("http-port") {
				flags.httpPort = web.DefaultPort
			}
		},
		RunE: c.runE(func(ctx context.Context, _ []string) error { return c.dev(ctx, flags) }),
	}
	flags.addTo(cmd, "warn")
	cmd.Flags().Uint16Var(&flags.natsPort, "port", nats.DefaultPort, "the port for NATS; 0 picks a free one")
	cmd.Flags().Uint16Var(&flags.httpPort, "http-port", 0,
		fmt.Sprintf("the port for the page and the API (default: %d, or a free one with another --port)", web.DefaultPort))
	cmd.Flags().BoolVar(&flags.noSync, "no-sync", false,
		"do not sync each write: faster, but a power cut loses up to 2 minutes; for throwaway runs and benchmarks")
	return cmd
}

// dev starts NATS and the services. Each step that writes to the data folder waits while the disk is full.
func (c *cli) dev(ctx context.Context, flags devFlags) error {
	options, err := c.appOptions(flags.appFlags)
	if err != nil {
		return err
	}
	options.Sync = !flags.noSync
	ctx, stop := untilSignal(ctx)
	defer stop()
	server := &devServer{devFlags: flags, log: options.Log}

	lock, err := server.lockDataDir(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // The lock ends with the process in any case.
	if err := server.prepareDataDir(ctx); err != nil {
		return err
	}
	muster, err := app.Embed(ctx, options, int(flags.natsPort), server.natsToken)
	if errors.Is(err, app.ErrCannotWrite) {
		return server.restartWhenRoom(ctx, err)
	}
	if err != nil {
		return err
	}
	defer muster.Close()
	if err := server.listen(muster); err != nil {
		return err
	}
	if err := server.writeEnvFile(ctx); err != nil {
		return err
	}
	c.printDevReady(server)

	select {
	case <-ctx.Done():
	case <-muster.Server.Writing.Done():
		if err := server.restartWhenRoom(ctx, context.Cause(muster.Server.Writing), server.samePortFlags()...); err != nil {
			return err
		}
	}
	c.stdout.Line("Stopping. Running members go on; start muster dev again to take them up.")
	return os.Remove(server.envPath())
}

// devServer is the state of one muster dev.
type devServer struct {
	devFlags
	log *slog.Logger

	natsToken  string
	httpAccess web.Access

	natsAddr, httpAddr net.Addr
	healthAddr         string
}

func (s *devServer) envPath() string { return filepath.Join(s.dataDir, devEnvFile) }

func (s *devServer) lockDataDir(ctx context.Context) (io.Closer, error) {
	var lock io.Closer
	err := app.WhenRoom(ctx, s.log, func() (err error) {
		lock, err = app.Lock(s.dataDir)
		return err
	})
	return lock, err
}

// prepareDataDir loads or creates the tokens, and waits until the disk has room for the store.
func (s *devServer) prepareDataDir(ctx context.Context) error {
	// An env file that a crash left behind would tell clients that this process is ready.
	if err := os.RemoveAll(s.envPath()); err != nil {
		return err
	}
	tokens := map[string]*string{"token": &s.natsToken, "http-token": &s.httpAccess.Token, "http-read-token": &s.httpAccess.ReadToken}
	for fileName, token := range tokens {
		err := app.WhenRoom(ctx, s.log, func() (err error) {
			*token, err = loadOrCreateToken(filepath.Join(s.dataDir, fileName))
			return err
		})
		if err != nil {
			return err
		}
	}
	return app.WhenRoom(ctx, s.log, func() error { return app.CheckRoom(s.dataDir) })
}

// loadOrCreateToken keeps a token the same across restarts, so that clients can reconnect.
func loadOrCreateToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(content)); token != "" {
		return token, nil
	}
	token := rand.Text()
	return token, renameio.WriteFile(path, []byte(token), 0o600)
}

// listen starts the HTTP listeners, and records every address.
func (s *devServer) listen(muster *app.Embedded) (err error) {
	s.natsAddr = muster.Server.Addr()
	s.healthAddr, err = s.serveHealth(muster.App)
	if err != nil {
		return err
	}
	s.httpAddr, err = muster.ServeWeb(fmt.Sprint("127.0.0.1:", s.httpPort), s.httpAccess)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-port", err)
	}
	return nil
}

func (s *devServer) writeEnvFile(ctx context.Context) error {
	content := fmt.Appendf(nil, "NATS_URL=nats://%s@%s\nMUSTER_HTTP=http://%s@%s\n", s.natsToken, s.natsAddr, s.httpAccess.Token, s.httpAddr)
	return app.WhenRoom(ctx, s.log, func() error { return renameio.WriteFile(s.envPath(), content, 0o600) })
}

// devServerURL returns the NATS URL of a muster dev that runs on the default data folder, or "" if there is none.
func devServerURL() string {
	content, _ := os.ReadFile(filepath.Join(defaultDataDir("dev"), devEnvFile))
	for line := range strings.Lines(string(content)) {
		if url, found := strings.CutPrefix(line, "NATS_URL="); found {
			return strings.TrimSpace(url)
		}
	}
	return ""
}

func (c *cli) printDevReady(s *devServer) {
	c.stdout.Line("Muster is ready. NATS is on %s, and metrics on http://%s/metrics.", s.natsAddr, s.healthAddr)
	c.stdout.Line("See it in a browser:  http://%s/#token=%s", s.httpAddr, s.httpAccess.ReadToken)
	if s.dataDir == defaultDataDir("dev") {
		c.stdout.Line("In another terminal, try:  muster submit FILE")
		c.stdout.Line("For other NATS clients:    set -a; . %q; set +a", s.envPath())
	} else {
		c.stdout.Line("In another terminal, first run:  set -a; . %q; set +a", s.envPath())
	}
}

// samePortFlags returns the flags that make a restarted process listen on the same ports, so that clients reconnect.
func (s *devServer) samePortFlags() []string {
	return []string{"--port=" + portOf(s.natsAddr), "--http-port=" + portOf(s.httpAddr), "--metrics-addr=" + s.healthAddr}
}

func portOf(addr net.Addr) string {
	_, port, _ := net.SplitHostPort(addr.String()) // A listener's address always has a port.
	return port
}

// restartWhenRoom waits until the disk has room, and then replaces this process by a new muster dev with
// extra flags. For the store and the members, that is the same as a kill and a start. It returns nil if ctx ends first.
func (s *devServer) restartWhenRoom(ctx context.Context, cause error, extraFlags ...string) error {
	s.log.Error("Muster pauses until the disk has room, and members go on running", "error", cause)
	canRestart := s.waitUntilRestartable(ctx)
	if !canRestart {
		return nil
	}
	s.log.Warn("the disk has room again, and Muster starts again")
	executable, err := os.Executable()
	if err == nil {
		err = syscall.Exec(executable, slices.Concat(os.Args, extraFlags), os.Environ()) // Exec returns only if it fails.
	}
	return fmt.Errorf("start again after a full disk: %w; start muster dev yourself, and it takes up its members", err)
}

// waitUntilRestartable waits until the disk has room and the configuration loads. It returns false if ctx ends first.
func (s *devServer) waitUntilRestartable(ctx context.Context) bool {
	loggedConfigError := false
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Second / 2):
		}
		if err := app.CheckRoom(s.dataDir); err != nil {
			continue
		}
		_, err := loadConfig(s.configPath)
		if err == nil {
			return true
		}
		if !loggedConfigError {
			s.log.Error("Muster cannot start again until its configuration is mended", "error", err)
			loggedConfigError = true
		}
	}
}
