package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

// daemon has the flags that dev and serve share.
type daemon struct {
	config, data, metrics, logLevel string
}

func (d *daemon) flags(cmd *cobra.Command, data, logLevel string) {
	cmd.Flags().StringVar(&d.config, "config", "", "the configuration file")
	cmd.Flags().StringVar(&d.data, "data", stateDir(data), "the folder for this host's state")
	cmd.Flags().StringVar(&d.metrics, "metrics-addr", "127.0.0.1:0", "where to serve /healthz, /readyz and /metrics")
	cmd.Flags().StringVar(&d.logLevel, "log-level", logLevel, "debug, info, warn or error")
}

func (c *cli) options(d daemon) (app.Options, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(d.logLevel)); err != nil {
		return app.Options{}, usage("--log-level is debug, info, warn or error, not %q", d.logLevel)
	}
	settings, err := loadConfig(d.config)
	if err != nil {
		return app.Options{}, err
	}
	log := slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: level}))
	// A command that has no data folder never reads its store again.
	return app.Options{Config: settings, Data: d.data, InMemory: d.data == "", Log: log}, nil
}

func (d daemon) serveHealth(a *app.App) (string, error) {
	addr, err := a.ServeHealth(d.metrics, os.Getenv("MUSTER_METRICS_TOKEN"))
	if err != nil {
		return "", fmt.Errorf("%w; choose another --metrics-addr", err)
	}
	return "http://" + addr.String(), nil
}

type serveFlags struct {
	allowLocal bool
	wait       time.Duration
	httpAddr   string
	// httpAsked says that a flag was given which only HTTP has a use for.
	httpAsked bool
	access    web.Access
}

const httpTokens = "MUSTER_HTTP_TOKEN or MUSTER_HTTP_READ_TOKEN"

func (f serveFlags) checkHTTP(gateway bool) error {
	switch {
	case f.httpAsked && !gateway:
		return usage("--http-addr and --http-host are for the gateway service, which is not among those to serve")
	case f.httpAsked && !f.access.HasToken():
		return usage("HTTP is never served without a token; set " + httpTokens)
	case !gateway:
		return nil
	}
	if err := f.access.Check(); err != nil {
		return exit{exitUsage, err}
	}
	return nil
}

func (f serveFlags) serveHTTP(a *app.App, log *slog.Logger) error {
	if !f.access.HasToken() {
		log.Info("the page and the HTTP API are off; to serve them, set " + httpTokens)
		return nil
	}
	addr, err := a.ServeWeb(f.httpAddr, f.access)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-addr", err)
	}
	log.Info("serving the page and the HTTP API", "url", "http://"+addr.String())
	return nil
}

func (c *cli) serveCommand() *cobra.Command {
	var d daemon
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve SERVICE...",
		Short: "Run services against a NATS server",
		Long: "Run services against a NATS server with JetStream.\n\nThe services are " + strings.Join(app.Services(), ", ") + `, or "all".

With ` + httpTokens + ` set, gateway also serves the page and the
HTTP API. The first may do everything, and the second may only read.`,
		Example: `  muster serve all --config muster.yaml --server nats://TOKEN@nats:4222 --allow-local-processes
  muster serve validate assemble --config muster.yaml`,
		ValidArgs: append(app.Services(), "all"), Args: cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		RunE: c.action(func(ctx context.Context, names []string) error { return c.serve(ctx, d, names, flags) }),
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		flags.httpAsked = cmd.Flags().Changed("http-addr") || cmd.Flags().Changed("http-host")
		// A token that was read from a file often ends in a newline.
		flags.access.Token, flags.access.ReadToken = strings.TrimSpace(os.Getenv("MUSTER_HTTP_TOKEN")), strings.TrimSpace(os.Getenv("MUSTER_HTTP_READ_TOKEN"))
	}
	d.flags(cmd, "serve", "info")
	c.serverFlag(cmd)
	cmd.Flags().BoolVar(&flags.allowLocal, "allow-local-processes", false, "let whoever can submit run commands on a local cluster's host")
	cmd.Flags().DurationVar(&flags.wait, "wait", 0, "how long to wait at start for NATS to be up")
	cmd.Flags().StringVar(&flags.httpAddr, "http-addr", fmt.Sprint("127.0.0.1:", web.DefaultPort), "where gateway serves the page and the HTTP API")
	cmd.Flags().StringArrayVar(&flags.access.Hosts, "http-host", nil, "a name to accept in the Host header, besides loopback's; repeat it for more")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

func (c *cli) serve(ctx context.Context, d daemon, names []string, flags serveFlags) error {
	options, err := c.options(d)
	if err != nil {
		return err
	}
	if slices.Contains(names, "all") {
		names = app.Services()
	}
	isLocal := func(c config.Cluster) bool { return c.Local != nil }
	if i := slices.IndexFunc(options.Config.Clusters, isLocal); i >= 0 && slices.Contains(names, service.Bind) && !flags.allowLocal {
		return usage("cluster %s is local, so whoever can submit could run any command as this user; pass --allow-local-processes to accept that",
			options.Config.Clusters[i].Name)
	}
	gateway := slices.Contains(names, "gateway")
	if err := flags.checkHTTP(gateway); err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	log := options.Log
	options.Holder = ulid.Make().String()
	// A cluster of NATS servers takes connections well before it has leaders.
	var services *app.App
	for began, last := time.Now(), ""; ; time.Sleep(time.Second / 4) {
		services, err = c.start(ctx, options, names)
		if err == nil {
			break
		} else if time.Since(began) >= flags.wait || ctx.Err() != nil {
			return err
		} else if err.Error() != last {
			last = err.Error()
			log.Info("cannot start yet", "error", err)
		}
	}
	defer services.Close()
	if gateway { // before /readyz answers
		if err := flags.serveHTTP(services, log); err != nil {
			return err
		}
	}
	health, err := d.serveHealth(services)
	if err != nil {
		return err
	}
	log.Info("serving", "services", names, "metrics", health+"/metrics")
	<-ctx.Done()
	return nil
}

func (c *cli) start(ctx context.Context, options app.Options, names []string) (*app.App, error) {
	if c.nc == nil {
		if err := c.connect(app.ConnectOptions(options.Log)...); err != nil {
			return nil, err
		}
	}
	services, err := app.Open(ctx, c.nc, options)
	if err != nil {
		return nil, err
	}
	err = services.Start(ctx, names...)
	if err != nil {
		services.Close()
	}
	return services, err
}

func (c *cli) runnerCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Launch the members of local clusters that set runner: true",
		Long: `Launch the members of local clusters that set runner: true.

It shares --data with bind and observe, and needs nothing else. Run it in a container of
its own, so that members outlive the services' containers and never see their credentials.`,
		Example: `  muster runner --data /var/lib/muster`,
		Args:    cobra.NoArgs,
		RunE: c.action(func(ctx context.Context, _ []string) error {
			ctx, stop := untilSignal(ctx)
			defer stop()
			return local.Runner(ctx, data, slog.New(slog.NewTextHandler(c.stderr, nil)))
		}),
	}
	cmd.Flags().StringVar(&data, "data", stateDir("serve"), "the folder that bind and observe use")
	return cmd
}

func shimCommand() *cobra.Command {
	return &cobra.Command{
		Use: local.ShimCommand + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := local.Shim(args[0]); err != nil {
				return exit{exitFailed, err}
			}
			return nil
		},
	}
}
