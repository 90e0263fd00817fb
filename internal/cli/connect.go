package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	defaultTimeout = time.Minute
	// gatewayPatience covers a gateway that is starting.
	gatewayPatience = 3 * time.Second
)

// stateDir is a folder under the user's place for state.
func stateDir(name string) string {
	home, _ := os.UserHomeDir() // with no home, the path is relative
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "muster", name)
}

func (c *cli) serverFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.server, "server", "s", "", "NATS URL (default: $NATS_URL, or that of muster dev)")
	c.access.flags(cmd)
}

// clientCommand makes cmd one that connects and then runs.
func (c *cli) clientCommand(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	c.serverFlag(cmd)
	c.outputFlag(cmd)
	cmd.Flags().StringVarP(&c.queue, "queue", "q", "", "the queue")
	cmd.Flags().DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for each answer")
	cmd.RunE = c.action(func(ctx context.Context, args []string) error {
		if c.queue != "" && !events.ValidName(c.queue) {
			return usage("%q is not a valid queue name; %s", c.queue, events.NameRule)
		}
		// A refusal is the error of the request that met it, so the library need not print it too.
		if err := c.connect(nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})); err != nil {
			return err
		}
		return run(ctx, args)
	})
	return cmd
}

func (c *cli) connect(options ...nats.Option) error {
	server := cmp.Or(c.server, os.Getenv("NATS_URL"))
	if server == "" {
		env, _ := os.ReadFile(filepath.Join(stateDir("dev"), "env")) // if there is none, we say so below
		for line := range strings.Lines(string(env)) {
			if value, ok := strings.CutPrefix(line, "NATS_URL="); ok {
				server = strings.TrimSpace(value)
			}
		}
	}
	if server == "" {
		return exit{exitUnreachable, errors.New("no server is known; start one with 'muster dev', or set --server or NATS_URL")}
	}
	where, err := hosts(server)
	if err != nil {
		return exit{exitUsage, err}
	}
	access, err := c.access.options()
	if err != nil {
		return exit{exitUsage, err}
	}
	nc, err := nats.Connect(server, slices.Concat(options, access, []nats.Option{
		nats.Name("muster"), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond),
	})...)
	if errors.As(err, new(*url.Error)) { // its text has the whole URL, credential included
		return exit{exitUsage, errBadURL}
	} else if err != nil {
		return exit{exitUnreachable, fmt.Errorf("cannot connect to NATS at %s: %w; %s", where, err, remedy(err))}
	}
	return c.use(nc)
}

func (c *cli) use(nc *nats.Conn) (err error) {
	c.nc = nc
	c.client, err = client.New(nc)
	return err
}

// follow is Watch for gangs' ends. A watch of the stream waits for NATS for as
// long as it takes, but this gives up when it has been away for the timeout.
func (c *cli) follow(ctx context.Context, filter client.Filter, handle func(events.Event) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for seen := time.Now(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if c.nc.IsConnected() {
				seen = time.Now()
			} else if time.Since(seen) > c.timeout {
				stop(exit{exitUnreachable, fmt.Errorf("NATS has been unreachable for %s; the gangs may still be running", c.timeout)})
			}
		}
	}()
	if err := c.client.Watch(ctx, filter, handle); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// ask puts one question to the gateway.
func ask[Request, Reply any](ctx context.Context, c *cli, q query.Question[Request, Reply], queue string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	reply, err := q.Ask(ctx, c.nc, queue, request, min(gatewayPatience, c.timeout))
	if errors.Is(err, nats.ErrNoResponders) {
		err = fmt.Errorf("%w: the gateway service is not running", query.ErrUnavailable)
	}
	return reply, err
}

// askAll gathers every page.
func askAll[Request, Item any](
	ctx context.Context, c *cli, q query.Question[Request, query.Page[Item]], request func(query.PageRequest) Request,
) ([]Item, error) {
	items := []Item{}
	for after := ""; ; {
		page, err := ask(ctx, c, q, c.queue, request(query.PageRequest{After: after}))
		items, after = append(items, page.Items...), page.Next
		if err != nil || after == "" {
			return items, err
		}
	}
}

// parseGang reads a GANG argument. With --queue, a bare name will do.
func (c *cli) parseGang(arg string) (queue string, request query.GangRequest, err error) {
	if _, _, ok := ids.Parse(arg); ok {
		return c.queue, query.GangRequest{ID: arg}, nil
	}
	queue, name, ok := strings.Cut(arg, "/")
	if !ok {
		queue, name = c.queue, arg
	}
	if !events.ValidName(queue) || name == "" {
		return "", request, usage("%q does not name a gang; give its id, QUEUE/NAME, or a member's job id", arg)
	}
	return queue, query.GangRequest{Name: name}, nil
}

// find looks up a GANG argument, without its members.
func (c *cli) find(ctx context.Context, arg string) (query.Gang, error) {
	queue, request, err := c.parseGang(arg)
	if err != nil {
		return query.Gang{}, err
	}
	return ask(ctx, c, query.Get, queue, request)
}

func (c *cli) completeGang(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	c.timeout = time.Second
	if c.connect() == nil {
		page, _ := ask(cmd.Context(), c, query.List, c.queue, query.ListRequest{}) // a shell has no use for the error
		for _, g := range page.Items {
			names = append(names, g.Queue+"/"+g.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
