package render

import (
	"cmp"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// FileVerdict is the JSON form of one file's verdict.
type FileVerdict struct {
	File       string `json:"file"`
	Queue      string `json:"queue"`
	Submission string `json:"submission"`
	Accepted   bool   `json:"accepted"`
	Duplicate  bool   `json:"duplicate"`
	// Reason is set if the file was rejected through no fault of its own.
	Reason   events.Reason    `json:"reason,omitempty"`
	Gangs    []events.GangRef `json:"gangs"`
	Errors   []events.Fault   `json:"errors"`
	Warnings []events.Fault   `json:"warnings"`
}

// NewFileVerdict converts an accepted or rejected event.
func NewFileVerdict(fileName string, e events.Event) FileVerdict {
	return FileVerdict{
		File:       fileName,
		Queue:      e.Verdict.Queue,
		Submission: e.Subject,
		Accepted:   e.Kind == events.Accepted,
		Duplicate:  e.Verdict.Duplicate,
		Reason:     e.Verdict.Reason,
		Gangs:      nonNil(e.Verdict.Gangs),
		Errors:     nonNil(e.Verdict.Errors),
		Warnings:   nonNil(e.Verdict.Warnings),
	}
}

// Verdict prints whether a file was accepted, and lists its gangs.
func (p *Printer) Verdict(fileName string, verdict *events.Verdict) {
	switch {
	case verdict.Duplicate:
		p.Line("%s: accepted before; nothing new will run", fileName)
	case verdict.Reason.Retryable():
		p.Line("%s: %s (%s); it may be submitted again later", fileName, verdict.Kind(), verdict.Reason)
	default:
		p.Line("%s: %s", fileName, verdict.Kind())
	}
	p.verdictGangs(verdict)
}

// DryRunVerdict prints whether a file would be accepted, and lists its gangs.
func (p *Printer) DryRunVerdict(fileName string, verdict *events.Verdict) {
	p.Line("%s: would be %s (dry run)", fileName, verdict.Kind())
	p.verdictGangs(verdict)
}

func (p *Printer) verdictGangs(verdict *events.Verdict) {
	for _, gang := range verdict.Gangs {
		p.Line("  %s  %s/%s", cmp.Or(gang.ID, "-"), verdict.Queue, cmp.Or(gang.Name, "(named on submission)"))
	}
}

// Faults prints a verdict's errors, and then its warnings.
func (p *Printer) Faults(fileName string, verdict *events.Verdict) {
	p.Errors(fileName, verdict.Errors...)
	p.Warnings(fileName, verdict.Warnings...)
}

// Errors prints each fault as "file:line: path: message".
func (p *Printer) Errors(fileName string, faults ...events.Fault) {
	for _, fault := range faults {
		p.Line("%s", yamldoc.Describe(fileName, fault))
	}
}

// Warnings prints each fault as "file:line: path: warning: message".
func (p *Printer) Warnings(fileName string, faults ...events.Fault) {
	for _, fault := range faults {
		fault.Message = "warning: " + fault.Message
		p.Line("%s", yamldoc.Describe(fileName, fault))
	}
}
