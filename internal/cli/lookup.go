package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// parseGangArg reads a GANG argument: an id, a member's job id, QUEUE/NAME or, with --queue, a bare name.
func (c *cli) parseGangArg(arg string) (queue string, request query.GangRequest, err error) {
	if _, _, isID := ids.Parse(arg); isID {
		return c.queue, query.GangRequest{ID: arg}, nil
	}
	queue, name, hasQueue := strings.Cut(arg, "/")
	if !hasQueue {
		queue = c.queue
		name = arg
	}
	if !events.ValidName(queue) || name == "" {
		return "", query.GangRequest{}, usageErrorf("%q does not name a gang; give its id, QUEUE/NAME, or a member's job id", arg)
	}
	return queue, query.GangRequest{Name: name}, nil
}

// findGang looks up a GANG argument, without the gang's members.
func (c *cli) findGang(ctx context.Context, arg string) (query.Gang, error) {
	queue, request, err := c.parseGangArg(arg)
	if err != nil {
		return query.Gang{}, err
	}
	return ask(ctx, c, query.Get, queue, request)
}

// findGangWithMembers looks up a GANG argument, and reads every page of the gang's members.
func (c *cli) findGangWithMembers(ctx context.Context, arg string) (query.Gang, error) {
	queue, request, err := c.parseGangArg(arg)
	if err != nil {
		return query.Gang{}, err
	}
	members := []events.Member{}
	attempt := 0
	for {
		request.FromRank = new(len(members))
		page, err := ask(ctx, c, query.Get, queue, request)
		if err != nil {
			return query.Gang{}, err
		}
		// Later pages are requested by id, since a name may pass to a newer gang.
		queue = page.Queue
		request = query.GangRequest{ID: page.ID}
		if len(members) > 0 && page.Attempt != attempt {
			members = nil // The earlier pages belong to an attempt that has ended.
			continue
		}
		attempt = page.Attempt
		members = append(members, page.Members...)
		if !page.MoreMembers {
			page.Members = members
			return page, nil
		}
	}
}

func (c *cli) listGangs(ctx context.Context, request query.ListRequest) ([]query.Gang, error) {
	return askAllPages(ctx, c, query.List, c.queue, func(page query.PageRequest) query.ListRequest {
		request.PageRequest = page
		return request
	})
}

// completeGangArg lists gangs for the shell's completion. It ignores errors, which a shell cannot show.
func (c *cli) completeGangArg(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	c.timeout = time.Second
	if err := c.connect(); err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	page, _ := ask(cmd.Context(), c, query.List, c.queue, query.ListRequest{})
	var names []string
	for _, gang := range page.Items {
		names = append(names, gang.Queue+"/"+gang.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
