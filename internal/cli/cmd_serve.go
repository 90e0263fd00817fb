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
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

const (
	gatewayService     = "gateway"
	httpTokenVariables = "MUSTER_HTTP_TOKEN or MUSTER_HTTP_READ_TOKEN"
)

type serveFlags struct {
	appFlags
	allowLocalProcesses bool
	wait                time.Duration
	httpAddr            string
	httpAccess          web.Access
	// httpFlagsSet is true if --http-addr or --http-host was given.
	httpFlagsSet bool
}

func (c *cli) serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve SERVICE...",
		Short: "Run services against a NATS server",
		Long: "Run services against a NATS server with JetStream.\n\nThe services are " + strings.Join(app.Services(), ", ") + `, or "all".

With ` + httpTokenVariables + ` set, gateway also serves the page and the
HTTP API. The first may do everything, and the second may only read.`,
		Example: `  muster serve all --config muster.yaml --server nats://TOKEN@nats:4222 --allow-local-processes
  muster serve validate assemble --config muster.yaml`,
		ValidArgs: append(app.Services(), "all"),
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		PreRun: func(cmd *cobra.Command, _ []string) {
			flags.httpFlagsSet = cmd.Flags().Changed("http-addr") || cmd.Flags().Changed("http-host")
			// A token that was read from a file often ends in a newline.
			flags.httpAccess.Token = strings.TrimSpace(os.Getenv("MUSTER_HTTP_TOKEN"))
			flags.httpAccess.ReadToken = strings.TrimSpace(os.Getenv("MUSTER_HTTP_READ_TOKEN"))
		},
		RunE: c.runE(func(ctx context.Context, names []string) error { return c.serve(ctx, names, flags) }),
	}
	flags.addTo(cmd, "info")
	c.addServerFlags(cmd)
	cmd.Flags().BoolVar(&flags.allowLocalProcesses, "allow-local-processes", false,
		"let whoever can submit run commands on a local cluster's host")
	cmd.Flags().DurationVar(&flags.wait, "wait", 0, "how long to wait at start for NATS to be up")
	cmd.Flags().StringVar(&flags.httpAddr, "http-addr", fmt.Sprint("127.0.0.1:", web.DefaultPort),
		"where gateway serves the page and the HTTP API")
	cmd.Flags().StringArrayVar(&flags.httpAccess.Hosts, "http-host", nil,
		"a name to accept in the Host header, besides loopback's; repeat it for more")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

func (c *cli) serve(ctx context.Context, names []string, flags serveFlags) error {
	options, err := c.appOptions(flags.appFlags)
	if err != nil {
		return err
	}
	if slices.Contains(names, "all") {
		names = app.Services()
	}
	if err := flags.checkLocalProcesses(names, options.Config.Clusters); err != nil {
		return err
	}
	if err := flags.checkHTTP(names); err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	options.Holder = ulid.Make().String()
	services, err := c.startServicesWithRetry(ctx, options, names, flags.wait)
	if err != nil {
		return err
	}
	defer services.Close()
	// The HTTP API starts before the health checks, so that it is up once /readyz answers.
	if slices.Contains(names, gatewayService) {
		if err := flags.serveHTTP(services, options.Log); err != nil {
			return err
		}
	}
	healthAddr, err := flags.serveHealth(services)
	if err != nil {
		return err
	}
	options.Log.Info("serving", "services", names, "metrics", "http://"+healthAddr+"/metrics")
	<-ctx.Done()
	return nil
}

// checkLocalProcesses requires the operator's consent before bind may start members on this host.
func (f serveFlags) checkLocalProcesses(names []string, clusters []config.Cluster) error {
	if f.allowLocalProcesses || !slices.Contains(names, service.Bind) {
		return nil
	}
	for _, cluster := range clusters {
		if cluster.Local != nil {
			return usageErrorf("cluster %s is local, so whoever can submit could run any command as this user; "+
				"pass --allow-local-processes to accept that", cluster.Name)
		}
	}
	return nil
}

func (f serveFlags) checkHTTP(names []string) error {
	hasGateway := slices.Contains(names, gatewayService)
	switch {
	case f.httpFlagsSet && !hasGateway:
		return usageErrorf("--http-addr and --http-host are for the gateway service, which is not among those to serve")
	case f.httpFlagsSet && !f.httpAccess.HasToken():
		return usageErrorf("HTTP is never served without a token; set " + httpTokenVariables)
	case !hasGateway:
		return nil
	}
	if err := f.httpAccess.Check(); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}

func (f serveFlags) serveHTTP(services *app.App, log *slog.Logger) error {
	if !f.httpAccess.HasToken() {
		log.Info("the page and the HTTP API are off; to serve them, set " + httpTokenVariables)
		return nil
	}
	addr, err := services.ServeWeb(f.httpAddr, f.httpAccess)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-addr", err)
	}
	log.Info("serving the page and the HTTP API", "url", "http://"+addr.String())
	return nil
}

// startServicesWithRetry retries the whole start, and not only the connection,
// because a cluster of NATS servers accepts connections well before it has leaders.
func (c *cli) startServicesWithRetry(ctx context.Context, options app.Options, names []string, wait time.Duration) (*app.App, error) {
	began := time.Now()
	lastLogged := ""
	for {
		services, err := c.startServices(ctx, options, names)
		if err == nil {
			return services, nil
		}
		if time.Since(began) >= wait || ctx.Err() != nil {
			return nil, err
		}
		if err.Error() != lastLogged {
			options.Log.Info("cannot start yet", "error", err)
			lastLogged = err.Error()
		}
		time.Sleep(time.Second / 4)
	}
}

func (c *cli) startServices(ctx context.Context, options app.Options, names []string) (*app.App, error) {
	if c.nc == nil {
		if err := c.connect(app.ConnectOptions(options.Log)...); err != nil {
			return nil, err
		}
	}
	services, err := app.Open(ctx, c.nc, options)
	if err != nil {
		return nil, err
	}
	if err := services.Start(ctx, names...); err != nil {
		services.Close()
		return nil, err
	}
	return services, nil
}
