package render

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/advice"
)

// maxUsageRows keeps the table from pushing the members' output off the screen.
const maxUsageRows = 20

// Usage prints what one member of each role requested and used. The roles that booked the most CPU time come first.
func (p *Printer) Usage(roles []advice.Usage) error {
	if len(roles) == 0 {
		return nil
	}
	bookedCPUSeconds := func(role advice.Usage) float64 { return role.CPU.Requested * role.Ran.Seconds() }
	sorted := slices.SortedStableFunc(slices.Values(roles), func(a, b advice.Usage) int {
		return cmp.Compare(bookedCPUSeconds(b), bookedCPUSeconds(a))
	})
	rows := [][]string{{"GANG", "ROLE", "CPU REQUESTED", "P95", "PEAK", "MEMORY REQUESTED", "P95", "PEAK"}}
	for _, role := range sorted[:min(len(sorted), maxUsageRows)] {
		names := []string{role.Queue + "/" + role.Workload, role.Container}
		rows = append(rows, slices.Concat(names, measureCells(role.CPU, advice.FormatCores), measureCells(role.Memory, advice.FormatBytes)))
	}
	p.Line("")
	err := p.Table(rows)
	if len(roles) > maxUsageRows {
		p.Line("These are the %d of %d roles that booked the most CPU time.", maxUsageRows, len(roles))
	}
	return err
}

// measureCells returns the cells for the request, the 95th percentile and the peak.
func measureCells(measure advice.Measure, format func(float64) string) []string {
	if measure.Missing {
		return []string{format(measure.Requested), "", ""}
	}
	return []string{format(measure.Requested), format(measure.P95), format(measure.Peak)}
}
