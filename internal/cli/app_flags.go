package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/internal/app"
)

// appFlags holds the flags of the commands that run services: dev, serve and run.
type appFlags struct {
	configPath  string
	dataDir     string
	metricsAddr string
	logLevel    string
}

func (f *appFlags) addTo(cmd *cobra.Command, defaultLogLevel string) {
	cmd.Flags().StringVar(&f.configPath, "config", "", "the configuration file")
	cmd.Flags().StringVar(&f.dataDir, "data", defaultDataDir(cmd.Name()), "the folder for this host's state")
	cmd.Flags().StringVar(&f.metricsAddr, "metrics-addr", "127.0.0.1:0", "where to serve /healthz, /readyz and /metrics")
	cmd.Flags().StringVar(&f.logLevel, "log-level", defaultLogLevel, "debug, info, warn or error")
}

// appOptions loads the configuration, and sets up logging to standard error.
func (c *cli) appOptions(flags appFlags) (app.Options, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(flags.logLevel)); err != nil {
		return app.Options{}, usageErrorf("--log-level is debug, info, warn or error, not %q", flags.logLevel)
	}
	settings, err := loadConfig(flags.configPath)
	if err != nil {
		return app.Options{}, err
	}
	return app.Options{
		Config:   settings,
		Data:     flags.dataDir,
		InMemory: flags.dataDir == "", // A command with no data folder never reads its store again.
		Log:      slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: level})),
	}, nil
}

// serveHealth serves the health checks and the metrics, and returns their address.
func (f appFlags) serveHealth(services *app.App) (addr string, err error) {
	listening, err := services.ServeHealth(f.metricsAddr, os.Getenv("MUSTER_METRICS_TOKEN"))
	if err != nil {
		return "", fmt.Errorf("%w; choose another --metrics-addr", err)
	}
	return listening.String(), nil
}
