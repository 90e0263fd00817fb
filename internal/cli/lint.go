package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/manifest"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func (c *cli) lintCommand() *cobra.Command {
	var configPath string
	cmd := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check job files and Kubernetes manifests, with no server",
		Example: `  muster lint gang.yaml
  muster lint --config muster.yaml jobs/*.yaml
  muster lint podgroup.yaml deployment.yaml`,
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
	result := manifest.Report{Gangs: []manifest.Gang{}, Findings: []manifest.Finding{}}
	var manifests []manifest.File
	for _, f := range files {
		if manifest.Is(f.data) {
			manifests = append(manifests, manifest.File{Name: f.name, Data: f.data})
		} else {
			lintJobFile(&result, f.name, jobfile.Read(f.data, "", &settings.Rules))
		}
	}
	read := manifest.Read(manifests, settings)
	result.Gangs, result.Findings = append(result.Gangs, read.Gangs...), append(result.Findings, read.Findings...)
	if slices.ContainsFunc(result.Findings, func(f manifest.Finding) bool { return f.Severity == manifest.Error }) {
		outcome = errFailed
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

func lintJobFile(r *manifest.Report, file string, read jobfile.File) {
	found := func(severity manifest.Severity, code workload.Code, faults ...events.Fault) {
		for _, fault := range faults {
			r.Findings = append(r.Findings, manifest.Finding{File: file, Fault: fault, Severity: severity, Code: code})
		}
	}
	for _, fault := range read.Errors {
		code := workload.Invalid
		if slices.Contains(read.Pinned, fault) {
			code = workload.PinnedCPU
		}
		found(manifest.Error, code, fault)
	}
	for _, fault := range read.Pinned {
		if !slices.Contains(read.Errors, fault) {
			found(manifest.Warning, workload.PinnedCPU, fault)
		}
	}
	for _, warning := range read.Warnings {
		code := workload.Ignored
		if slices.Contains(read.Unsupported, warning) {
			code = workload.Unsupported
		}
		found(manifest.Warning, code, warning)
	}
	for _, piece := range read.Pieces {
		record := gang.Record{Spec: piece.Spec, Roles: piece.Roles}
		r.Gangs = append(r.Gangs, manifest.Gang{File: file, Kind: piece.Form, Name: record.Name, Size: record.Present(), Min: record.Min()})
		if record.Present() < record.Size {
			found(manifest.Warning, workload.MembersMissing, events.Fault{Path: piece.Path, Line: piece.Line, Message: fmt.Sprintf(
				"the file has %d of %d members of gang %s, which will wait for the rest", record.Present(), record.Size, record.Name)})
		}
	}
}

func (c *cli) printLint(result manifest.Report) error {
	for _, f := range result.Findings {
		if f.Severity == manifest.Error {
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
		least := "unknown"
		if g.Min > 0 {
			least = strconv.Itoa(g.Min)
		}
		rows = append(rows, []string{g.File, g.Kind, g.Name, strconv.Itoa(g.Size), least})
	}
	return c.stdout.table(rows)
}
