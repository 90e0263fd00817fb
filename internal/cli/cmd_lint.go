package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/foreign"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/manifest"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

func (c *cli) lintCommand() *cobra.Command {
	var configPath string
	cmd := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check job files and Kubernetes manifests, with no server",
		Example: `  muster lint gang.yaml
  muster lint --config muster.yaml jobs/*.yaml
  muster lint podgroup.yaml deployment.yaml
  muster lint trainjob.yaml runtime.yaml`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.runE(func(_ context.Context, args []string) error { return c.lint(args, configPath) }),
	}
	c.addOutputFlag(cmd)
	cmd.Flags().StringVar(&configPath, "config", "", "check against this configuration's queues, pools and classes")
	return cmd
}

func (c *cli) lint(fileNames []string, configPath string) error {
	settings, err := loadConfig(configPath)
	if err != nil {
		return err
	}
	files, err := c.readFiles(fileNames)
	if err != nil {
		return err
	}
	report := lintFiles(files, settings)
	if err := c.printLintReport(report); err != nil {
		return err
	}
	if slices.ContainsFunc(report.Findings, func(f manifest.Finding) bool { return f.Severity == manifest.Error }) {
		return errFailedSilently
	}
	return nil
}

// lintFiles checks each job file alone. It checks all manifests together, since
// a PodGroup and its Pods may be in different files.
func lintFiles(files []inputFile, settings *config.Config) manifest.Report {
	report := manifest.Report{Gangs: []manifest.Gang{}, Findings: []manifest.Finding{}}
	var manifests []manifest.File
	for _, file := range files {
		parsed := yamldoc.ParseFile(file.data)
		if manifest.IsManifest(parsed) {
			manifests = append(manifests, manifest.File{Name: file.name, Parsed: parsed})
			continue
		}
		jobFile := jobfile.ReadParsed(parsed, "", &settings.Rules)
		addJobFileFaults(&report, file.name, jobFile)
		addForeignSettings(&report, file.name, parsed)
		addJobFileGangs(&report, file.name, jobFile)
	}
	manifestReport := manifest.Read(manifests, settings)
	report.Gangs = append(report.Gangs, manifestReport.Gangs...)
	report.Findings = append(report.Findings, manifestReport.Findings...)
	return report
}

// addJobFileFaults gives each of a job file's faults a severity and a code.
func addJobFileFaults(report *manifest.Report, fileName string, file jobfile.File) {
	add := func(fault events.Fault, severity manifest.Severity, code workload.Code) {
		report.Findings = append(report.Findings, manifest.Finding{File: fileName, Fault: fault, Severity: severity, Code: code})
	}
	for _, fault := range file.Errors {
		if slices.Contains(file.Pinned, fault) {
			add(fault, manifest.Error, workload.PinnedCPU)
		} else {
			add(fault, manifest.Error, workload.Invalid)
		}
	}
	for _, fault := range file.Pinned {
		if !slices.Contains(file.Errors, fault) {
			add(fault, manifest.Warning, workload.PinnedCPU)
		}
	}
	for _, fault := range file.Warnings {
		if slices.Contains(file.Unsupported, fault) {
			add(fault, manifest.Warning, workload.Unsupported)
		} else {
			add(fault, manifest.Warning, workload.Ignored)
		}
	}
}

// addForeignSettings warns of other schedulers' settings in a job file. Of those, Muster honours only Armada's.
func addForeignSettings(report *manifest.Report, fileName string, parsed yamldoc.File) {
	for _, doc := range parsed.Documents {
		for _, setting := range foreign.Find(doc) {
			if setting.Name == model.AnnotationID {
				continue
			}
			fault := events.Fault{Path: setting.At.Path(), Line: setting.At.Line(), Message: setting.JobFileMessage()}
			finding := manifest.Finding{File: fileName, Fault: fault, Severity: manifest.Warning, Code: workload.Ignored}
			report.Findings = append(report.Findings, finding)
		}
	}
}

// addJobFileGangs lists a job file's gangs, and warns of each gang that lacks members.
func addJobFileGangs(report *manifest.Report, fileName string, file jobfile.File) {
	for _, piece := range file.Pieces {
		record := gang.Record{Spec: piece.Spec, Roles: piece.Roles}
		present := record.Present()
		report.Gangs = append(report.Gangs, manifest.Gang{File: fileName, Kind: piece.Form, Name: record.Name, Size: present, Min: record.Min()})
		if present >= record.Size {
			continue
		}
		message := fmt.Sprintf("the file has %d of %d members of gang %s, which will wait for the rest", present, record.Size, record.Name)
		report.Findings = append(report.Findings, manifest.Finding{
			File:     fileName,
			Fault:    events.Fault{Path: piece.Path, Line: piece.Line, Message: message},
			Severity: manifest.Warning,
			Code:     workload.MembersMissing,
		})
	}
}

func (c *cli) printLintReport(report manifest.Report) error {
	if c.wantsJSON() {
		return c.stdout.JSON(report)
	}
	for _, finding := range report.Findings {
		if finding.Severity == manifest.Error {
			c.stdout.Errors(finding.File, finding.Fault)
		} else {
			c.stdout.Warnings(finding.File, finding.Fault)
		}
	}
	if len(report.Gangs) == 0 {
		return nil
	}
	rows := [][]string{{"FILE", "KIND", "NAME", "SIZE", "MIN"}}
	for _, g := range report.Gangs {
		minimum := "unknown"
		if g.Min > 0 {
			minimum = strconv.Itoa(g.Min)
		}
		rows = append(rows, []string{g.File, g.Kind, g.Name, strconv.Itoa(g.Size), minimum})
	}
	return c.stdout.Table(rows)
}
