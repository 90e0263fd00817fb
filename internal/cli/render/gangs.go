package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Gangs prints a table with a row for each gang.
func (p *Printer) Gangs(gangs []query.Gang) error {
	rows := [][]string{{"ID", "QUEUE", "NAME", "STATE", "SIZE", "ATTEMPT", "AGE", "REASON"}}
	for _, g := range gangs {
		rows = append(rows, []string{
			g.ID, g.Queue, g.Name, string(g.State), gangSize(g.Size, g.Min), strconv.Itoa(g.Attempt), age(g.SubmittedAt), string(g.Reason),
		})
	}
	return p.Table(rows)
}

// Gang prints a gang's details, and a table of its members.
func (p *Printer) Gang(g query.Gang) error {
	workload := ""
	if w := g.Workload; w != nil {
		workload = fmt.Sprintf("%s %s/%s on %s", w.Kind, w.Namespace, w.Name, w.Cluster)
	}
	err := p.Fields([]Field{
		{"Gang", g.Queue + "/" + g.Name},
		{"ID", g.ID},
		{"Workload", workload},
		{"State", string(g.State)},
		{"Reason", string(g.Reason)},
		{"Message", g.Message},
		{"Size", gangSize(g.Size, g.Min)},
		{"Attempt", strconv.Itoa(g.Attempt)},
		{"Job set", g.JobSet},
		{"Submitter", g.Submitter},
		{"Pool", g.Pool},
		{"Slurm job", g.SlurmJobID},
		{"Priority class", g.PriorityClass},
		{"Labels", keyValues(g.Labels)},
		{"Preempted by", g.PreemptedBy},
		{"Submitted", Timestamp(&g.SubmittedAt)},
		{"Started", Timestamp(g.StartedAt)},
		{"Finished", Timestamp(g.FinishedAt)},
	})
	if err != nil {
		return err
	}
	p.Line("")
	return p.members(g)
}

func (p *Printer) members(g query.Gang) error {
	idColumn := "JOB ID"
	if g.Workload != nil {
		idColumn = "POD"
	}
	rows := [][]string{{"RANK", "ROLE", "STATE", "CLUSTER", "NODE", "EXIT", idColumn}}
	for _, m := range g.Members {
		exitCode := ""
		if m.ExitCode != nil {
			exitCode = strconv.Itoa(*m.ExitCode)
		}
		rows = append(rows, []string{strconv.Itoa(m.Rank), m.Role, string(m.State), m.Cluster, m.Node, exitCode, cmp.Or(m.Pod, m.JobID)})
	}
	return p.Table(rows)
}

// GangStatus prints a gang's id and name, followed by a status such as "is being cancelled".
func (p *Printer) GangStatus(g query.Gang, status string) {
	p.Line("%s  %s/%s %s", g.ID, g.Queue, g.Name, status)
}

// Explanation prints what a gang is waiting for.
func (p *Printer) Explanation(why query.Explanation) error {
	position := ""
	if why.Position > 0 {
		position = fmt.Sprintf("%d in line", why.Position)
	}
	var blockers []string
	for _, blocker := range why.BlockedBy {
		blockers = append(blockers, blocker.Queue+"/"+blocker.Name)
	}
	return p.Fields([]Field{
		{"State", string(why.State)},
		{"Reason", string(why.Reason)},
		{"Message", why.Message},
		{"Position", position},
		{"Estimated start", Timestamp(why.EstimatedStart)},
		{"Blocked by", strings.Join(blockers, ", ")},
	})
}
