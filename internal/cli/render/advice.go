package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// DefaultAdviceRows is the usual limit for [Printer.Advice].
const DefaultAdviceRows = 10

// Advice prints a report, with at most limit rows for each finding and for idle GPUs. The limit
// applies to each finding, because undersized requests waste nothing and so come last in the
// report, where a single limit would hide them.
func (p *Printer) Advice(report query.Advice, limit int) error {
	p.Line("Verdict: %s", report.Verdict)
	p.Line("%s", report.Message)

	shown, hiddenCounts := limitEachFinding(report.Items, limit)
	sizingsErr := p.sizings(shown)
	p.hiddenSizings(hiddenCounts)
	if slices.ContainsFunc(shown, func(s events.Sizing) bool { return s.Finding != events.FindingWellSized && s.Patch == "" }) {
		p.Line("A long-lived workload gets no patch until it has been measured for an hour.")
	}

	idleErr := p.idleGPUs(report.IdleGPUs[:min(len(report.IdleGPUs), limit)])
	if len(report.IdleGPUs) > limit {
		p.Line("Use --all to see %d more.", len(report.IdleGPUs)-limit)
	}
	p.patches(shown)
	return errors.Join(sizingsErr, idleErr)
}

func limitEachFinding(sizings []events.Sizing, limit int) (shown []events.Sizing, hiddenCounts map[events.Finding]int) {
	shownCounts := map[events.Finding]int{}
	hiddenCounts = map[events.Finding]int{}
	for _, sizing := range sizings {
		if shownCounts[sizing.Finding] < limit {
			shownCounts[sizing.Finding]++
			shown = append(shown, sizing)
		} else {
			hiddenCounts[sizing.Finding]++
		}
	}
	return shown, hiddenCounts
}

func (p *Printer) sizings(sizings []events.Sizing) error {
	if len(sizings) == 0 {
		return nil
	}
	p.Line("")
	p.Line("Requests for one replica, with the largest waste first:")
	rows := [][]string{{
		"QUEUE", "NAMESPACE", "WORKLOAD", "CONTAINER", "REPLICAS", "MEASURED",
		"RESOURCE", "REQUESTED", "P95", "PEAK", "RECOMMENDED", "FINDING",
	}}
	for _, s := range sizings {
		container := s.Container
		if s.ExamplePod != "" {
			container += " (as in " + s.ExamplePod + ")"
		}
		rows = append(rows, []string{
			s.Queue, s.Namespace, workloadName(s.Owner), container, fmt.Sprint(s.Replicas), advice.FormatRoundedDuration(Seconds(s.MeasuredSeconds)),
			s.Resource, s.Requested, s.P95, s.Peak, s.Recommended, string(s.Finding),
		})
	}
	return p.Table(rows)
}

func (p *Printer) hiddenSizings(counts map[events.Finding]int) {
	var parts []string
	for _, finding := range []events.Finding{events.FindingOversized, events.FindingUndersized, events.FindingWellSized} {
		if counts[finding] > 0 {
			parts = append(parts, fmt.Sprintf("%d more %s", counts[finding], finding))
		}
	}
	if len(parts) > 0 {
		p.Line("Use --all to see %s.", strings.Join(parts, ", "))
	}
}

func (p *Printer) idleGPUs(gpus []events.IdleGPU) error {
	if len(gpus) == 0 {
		return nil
	}
	p.Line("")
	p.Line("GPUs that are held but idle:")
	rows := [][]string{{"QUEUE", "NAMESPACE", "WORKLOAD", "POD", "NODE", "IDLE FOR", "MODEL", "GPU"}}
	for _, g := range gpus {
		rows = append(rows, []string{g.Queue, g.Namespace, workloadName(g.Owner), g.Pod, g.Node, advice.FormatIdleTime(g), g.Model, g.GPU})
	}
	return p.Table(rows)
}

// patches prints each patch once, although a container's CPU and memory share the same
// patch. The patches are not indented, so that they can be pasted as they are.
func (p *Printer) patches(sizings []events.Sizing) {
	printed := map[string]bool{}
	for _, s := range sizings {
		if s.Patch == "" || printed[s.Patch] {
			continue
		}
		if len(printed) == 0 {
			p.Line("")
			p.Line("To apply the recommendations:")
		}
		printed[s.Patch] = true
		p.Line("")
		for line := range strings.SplitSeq(s.Patch, "\n") {
			p.Line("%s", line)
		}
	}
}

func workloadName(owner events.Owner) string { return owner.Kind + "/" + owner.Workload }
