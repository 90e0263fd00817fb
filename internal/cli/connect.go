package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cli/natsconn"
	"github.com/muster-scheduler/muster/internal/wire"
)

// ignoreAsyncErrors keeps the NATS library from printing a permission violation,
// which the command reports as the error of the request that caused it.
var ignoreAsyncErrors = nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})

// clientCommand completes a command that any tenant may use. The command connects to NATS and then calls run.
func (c *cli) clientCommand(cmd *cobra.Command, run runFunc) *cobra.Command {
	c.addServerFlags(cmd)
	c.addOutputFlag(cmd)
	c.addTimeoutFlag(cmd)
	cmd.Flags().StringVarP(&c.queue, "queue", "q", "", "the queue")
	cmd.RunE = c.runE(func(ctx context.Context, args []string) error {
		if c.queue != "" && !events.ValidName(c.queue) {
			return usageErrorf("%q is not a valid queue name; %s", c.queue, events.NameRule)
		}
		if err := c.connect(ignoreAsyncErrors); err != nil {
			return err
		}
		return run(ctx, args)
	})
	return cmd
}

// operatorFunc is the body of a command that uses the streams directly.
type operatorFunc func(ctx context.Context, js jetstream.JetStream, args []string) error

// operatorCommand completes a command that needs the services' credentials. The command connects to NATS and then calls run.
func (c *cli) operatorCommand(cmd *cobra.Command, run operatorFunc) *cobra.Command {
	c.addServerFlags(cmd)
	c.addOutputFlag(cmd)
	c.addTimeoutFlag(cmd)
	cmd.RunE = c.runE(func(ctx context.Context, args []string) error {
		if c.timeout <= 0 {
			return usageErrorf("--timeout must be more than 0")
		}
		if err := c.connect(ignoreAsyncErrors); err != nil {
			return err
		}
		js, err := jetstream.New(c.nc, jetstream.WithDefaultTimeout(c.timeout))
		if err != nil {
			return err
		}
		if err := c.checkOperatorPermission(ctx); err != nil {
			return err
		}
		return run(ctx, js, args)
	})
	return cmd
}

// checkOperatorPermission fails quickly for a tenant's credential. NATS does not reply
// to a request that it denies, so the command would otherwise wait for its whole timeout.
func (c *cli) checkOperatorPermission(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(c.timeout, time.Second))
	defer cancel()
	_, err := wire.Ask(ctx, c.nc, jetstream.DefaultAPIPrefix+"STREAM.NAMES", nil)
	if errors.Is(err, nats.ErrPermissionViolation) {
		return exitError{exitFailed, fmt.Errorf("%w; this command needs the services' credentials", err)}
	}
	return nil
}

// connect connects to --server, or else to NATS_URL, or else to a running muster dev. No error quotes a credential.
func (c *cli) connect(options ...nats.Option) error {
	server := cmp.Or(c.server, os.Getenv("NATS_URL"))
	if server == "" {
		server = devServerURL()
	}
	if server == "" {
		return exitError{exitUnreachable, errors.New("no server is known; start one with 'muster dev', or set --server or NATS_URL")}
	}
	hosts, err := natsconn.Hosts(server)
	if err != nil {
		return exitError{exitUsage, err}
	}
	credentials, err := c.credentials.Options()
	if err != nil {
		return exitError{exitUsage, err}
	}
	common := []nats.Option{nats.Name("muster"), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond)}
	nc, err := nats.Connect(server, slices.Concat(options, credentials, common)...)
	if errors.As(err, new(*url.Error)) {
		// The text of a url.Error has the whole URL, including the credential.
		return exitError{exitUsage, natsconn.ErrBadURL}
	}
	if err != nil {
		return exitError{exitUnreachable, fmt.Errorf("cannot connect to NATS at %s: %w; %s", hosts, err, natsconn.Remedy(err))}
	}
	return c.setConnection(nc)
}

func (c *cli) setConnection(nc *nats.Conn) (err error) {
	c.nc = nc
	c.client, err = client.New(nc)
	return err
}
