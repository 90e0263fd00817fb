package speed

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
)

type result struct {
	Figures []figure `json:"figures"`
}

// figure is one measured value.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	// Target is empty for a figure that has none.
	Target string `json:"target,omitempty"`
	Missed bool   `json:"missed"`
}

// add adds a figure that has no target.
func (r *result) add(name string, value float64, unit string) {
	r.Figures = append(r.Figures, figure{Name: name, Value: value, Unit: unit})
}

func (r *result) addWithMinimum(name string, value, minimum float64, unit string) {
	target := fmt.Sprintf("at least %.4g", minimum)
	r.Figures = append(r.Figures, figure{Name: name, Value: value, Unit: unit, Target: target, Missed: value < minimum})
}

func (r *result) addWithMaximum(name string, value, maximum float64, unit string) {
	target := fmt.Sprintf("at most %.4g", maximum)
	r.Figures = append(r.Figures, figure{Name: name, Value: value, Unit: unit, Target: target, Missed: value > maximum})
}

func (r result) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "MEASURE\tRESULT\tTARGET")
	for _, figure := range r.Figures {
		target := figure.Target
		if figure.Missed {
			target += ": MISSED"
		}
		_, _ = fmt.Fprintf(table, "%s\t%.4g %s\t%s\n", figure.Name, figure.Value, figure.Unit, target)
	}
	_ = table.Flush()
}

func (r result) Err() error {
	var errs []error
	for _, figure := range r.Figures {
		if figure.Missed {
			errs = append(errs, fmt.Errorf("%s: %.4g %s, and the target is %s", figure.Name, figure.Value, figure.Unit, figure.Target))
		}
	}
	return errors.Join(errs...)
}
