package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/jobfile"
)

type lintResult struct {
	Gangs    []lintGang `json:"gangs"`
	Findings []finding  `json:"findings"`
}

type lintGang struct {
	File string `json:"file"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Size counts the members in the file, which for a split gang is less than Min.
	Size int `json:"size"`
	Min  int `json:"min"`
}

type finding struct {
	File string `json:"file"`
	events.Fault
	Severity string `json:"severity"`
	Code     string `json:"code"`
}

func (c *cli) lintCommand() *cobra.Command {
	var configPath string
	cmd := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check job files, with no server",
		Example: `  muster lint gang.yaml
  muster lint --config muster.yaml jobs/*.yaml`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.action(func(_ context.Context, args []string) error { return c.lint(args, configPath) }),
	}
	c.outputFlag(cmd)
	cmd.Flags().StringVar(&configPath, "config", "", "check against this configuration's queues, pools and classes")
	return cmd
}

func (c *cli) lint(names []string, configPath string) (outcome error) {
	settings, err := loadConfig(configPath)
	if err != nil {
		return err
	}
	files, err := c.readFiles(names)
	if err != nil {
		return err
	}
	result := lintResult{Gangs: []lintGang{}, Findings: []finding{}}
	for _, f := range files {
		read := jobfile.Read(f.data, "", &settings.Rules)
		if result.add(f.name, read); len(read.Errors) > 0 {
			outcome = errFailed
		}
	}
	if c.json() {
		err = c.stdout.json(result)
	} else {
		err = c.printLint(result)
	}
	if err != nil {
		return err
	}
	return outcome
}

func (r *lintResult) add(file string, read jobfile.File) {
	found := func(severity, code string, faults ...events.Fault) {
		for _, fault := range faults {
			r.Findings = append(r.Findings, finding{File: file, Fault: fault, Severity: severity, Code: code})
		}
	}
	found("error", "invalid", read.Errors...)
	found("warning", "ignored", read.Warnings...)
	for _, piece := range read.Pieces {
		record := gang.Record{Spec: piece.Spec, Roles: piece.Roles}
		r.Gangs = append(r.Gangs, lintGang{File: file, Kind: piece.Form, Name: record.Name, Size: record.Present(), Min: record.Min()})
		if record.Present() < record.Size {
			found("warning", "members-missing", events.Fault{Path: piece.Path, Line: piece.Line, Message: fmt.Sprintf(
				"the file has %d of %d members of gang %s, which will wait for the rest", record.Present(), record.Size, record.Name)})
		}
	}
}

func (c *cli) printLint(result lintResult) error {
	for _, f := range result.Findings {
		if f.Severity == "error" {
			c.stdout.faults(f.File, []events.Fault{f.Fault}, nil)
		} else {
			c.stdout.faults(f.File, nil, []events.Fault{f.Fault})
		}
	}
	if len(result.Gangs) == 0 {
		return nil
	}
	rows := [][]string{{"FILE", "KIND", "NAME", "SIZE", "MIN"}}
	for _, g := range result.Gangs {
		rows = append(rows, []string{g.File, g.Kind, g.Name, strconv.Itoa(g.Size), strconv.Itoa(g.Min)})
	}
	return c.stdout.table(rows)
}
