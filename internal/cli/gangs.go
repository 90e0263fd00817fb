package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// items is how every list is printed as JSON.
type items[T any] struct {
	Items []T `json:"items"`
}

func (c *cli) listCommand() *cobra.Command {
	var request query.ListRequest
	var states []string
	cmd := c.clientCommand(&cobra.Command{
		Use:   "list",
		Short: "List gangs, oldest first",
		Example: `  muster list
  muster list --queue ml --state queued,running`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error {
		for _, state := range states {
			request.States = append(request.States, events.State(state))
			if !slices.Contains(events.States(), events.State(state)) {
				return usage("there is no state %q; use %s", state, strings.Join(texts(events.States()), ", "))
			}
		}
		gangs, err := c.list(ctx, request)
		if err != nil {
			return err
		} else if c.json() {
			return c.stdout.json(items[query.Gang]{gangs})
		}
		rows := [][]string{{"ID", "QUEUE", "NAME", "STATE", "SIZE", "ATTEMPT", "AGE", "REASON"}}
		for _, g := range gangs {
			rows = append(rows, []string{
				g.ID, g.Queue, g.Name, string(g.State), size(g.Size, g.Min), strconv.Itoa(g.Attempt),
				duration.HumanDuration(time.Since(g.SubmittedAt)), string(g.Reason),
			})
		}
		return c.stdout.table(rows)
	})
	cmd.Flags().StringVar(&request.JobSet, "job-set", "", "only gangs in this job set")
	cmd.Flags().StringSliceVar(&states, "state", nil, "only gangs in these states")
	completeWith(cmd, "state", events.States()...)
	return cmd
}

func (c *cli) list(ctx context.Context, request query.ListRequest) ([]query.Gang, error) {
	return askAll(ctx, c, query.List, func(page query.PageRequest) query.ListRequest {
		request.PageRequest = page
		return request
	})
}

func (c *cli) getCommand() *cobra.Command {
	return c.clientCommand(&cobra.Command{
		Use:   "get GANG",
		Short: "Show a gang and its members",
		Example: `  muster get ml/llama
  muster get ml/llama -o json | jq -r '.members[].node'`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeGang,
	}, func(ctx context.Context, args []string) error {
		g, err := c.get(ctx, args[0])
		if err != nil {
			return err
		} else if c.json() {
			return c.stdout.json(g)
		}
		return c.printGang(g)
	})
}

// get looks up a GANG argument, with all its members.
func (c *cli) get(ctx context.Context, arg string) (g query.Gang, err error) {
	queue, request, err := c.parseGang(arg)
	if err != nil {
		return g, err
	}
	for members := []events.Member{}; ; {
		request.FromRank = new(len(members))
		page, err := ask(ctx, c, query.Get, queue, request)
		if err != nil {
			return g, err
		}
		queue, request = page.Queue, query.GangRequest{ID: page.ID}
		if len(members) > 0 && page.Attempt != g.Attempt {
			members = nil // the pages so far are of another attempt
			continue
		}
		g, members = page, append(members, page.Members...)
		g.Members = members
		if !g.MoreMembers {
			return g, nil
		}
	}
}

func (c *cli) printGang(g query.Gang) error {
	workload, last := "", "JOB ID"
	if w := g.Workload; w != nil {
		workload, last = fmt.Sprintf("%s %s/%s on %s", w.Kind, w.Namespace, w.Name, w.Cluster), "POD"
	}
	if err := c.stdout.fields([][]string{
		{"Gang:", g.Queue + "/" + g.Name}, {"ID:", g.ID}, {"Workload:", workload}, {"State:", string(g.State)}, {"Reason:", string(g.Reason)},
		{"Message:", g.Message}, {"Size:", size(g.Size, g.Min)}, {"Attempt:", strconv.Itoa(g.Attempt)}, {"Job set:", g.JobSet},
		{"Pool:", g.Pool}, {"Slurm job:", g.SlurmJobID}, {"Priority class:", g.PriorityClass}, {"Labels:", pairs(g.Labels)}, {"Preempted by:", g.PreemptedBy},
		{"Submitted:", clock(&g.SubmittedAt)}, {"Started:", clock(g.StartedAt)}, {"Finished:", clock(g.FinishedAt)},
	}); err != nil {
		return err
	}
	c.stdout.line("")
	rows := [][]string{{"RANK", "ROLE", "STATE", "CLUSTER", "NODE", "EXIT", last}}
	for _, m := range g.Members {
		code := ""
		if m.ExitCode != nil {
			code = strconv.Itoa(*m.ExitCode)
		}
		rows = append(rows, []string{strconv.Itoa(m.Rank), m.Role, string(m.State), m.Cluster, m.Node, code, cmp.Or(m.Pod, m.JobID)})
	}
	return c.stdout.table(rows)
}

// fields prints the names and values that are set.
func (p *printer) fields(rows [][]string) error {
	return p.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func clock(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

func (c *cli) whyCommand() *cobra.Command {
	return c.clientCommand(&cobra.Command{
		Use:     "why GANG",
		Short:   "Say what a gang is waiting for",
		Example: `  muster why ml/llama`,
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeGang,
	}, func(ctx context.Context, args []string) error {
		queue, request, err := c.parseGang(args[0])
		if err != nil {
			return err
		}
		why, err := ask(ctx, c, query.Why, queue, request)
		if err != nil {
			return err
		} else if c.json() {
			return c.stdout.json(why)
		}
		position, blockers := "", []string{}
		if why.Position > 0 {
			position = fmt.Sprintf("%d in line", why.Position)
		}
		for _, blocker := range why.BlockedBy {
			blockers = append(blockers, blocker.Queue+"/"+blocker.Name)
		}
		return c.stdout.fields([][]string{
			{"State:", string(why.State)}, {"Reason:", string(why.Reason)}, {"Message:", why.Message}, {"Position:", position},
			{"Estimated start:", clock(why.EstimatedStart)}, {"Blocked by:", strings.Join(blockers, ", ")},
		})
	})
}
