package speed

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
)

type outcome struct {
	Figures []figure `json:"figures"`
}

type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	// Target is empty for a figure that has none.
	Target string `json:"target,omitempty"`
	Missed bool   `json:"missed"`
}

func (o *outcome) note(name string, value float64, unit string) {
	o.Figures = append(o.Figures, figure{Name: name, Value: value, Unit: unit})
}

func (o *outcome) atLeast(name string, value, target float64, unit string) {
	o.Figures = append(o.Figures, figure{name, value, unit, fmt.Sprintf("at least %.4g", target), value < target})
}

func (o *outcome) atMost(name string, value, target float64, unit string) {
	o.Figures = append(o.Figures, figure{name, value, unit, fmt.Sprintf("at most %.4g", target), value > target})
}

// Print has nowhere to report that it could not.
func (o outcome) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "MEASURE\tRESULT\tTARGET")
	for _, f := range o.Figures {
		if f.Missed {
			f.Target += ": MISSED"
		}
		_, _ = fmt.Fprintf(table, "%s\t%.4g %s\t%s\n", f.Name, f.Value, f.Unit, f.Target)
	}
	_ = table.Flush()
}

func (o outcome) Err() (err error) {
	for _, f := range o.Figures {
		if f.Missed {
			err = errors.Join(err, fmt.Errorf("%s: %.4g %s, and the target is %s", f.Name, f.Value, f.Unit, f.Target))
		}
	}
	return err
}
