package simulate

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// The size of a panel, and how many steps of time it is drawn in.
const (
	panelWidth  = 800
	panelHeight = 180
	steps       = 400
)

//go:embed chart.svg.tmpl
var chartText string

var chartTemplate = template.Must(template.New("chart").Parse(chartText))

type panel struct {
	Title, Colour, Path string
	Top                 int
	Ticks               []tick
}

type tick struct {
	At    float64
	Label string
}

// WriteChart draws utilisation and the length of the line over time, as SVG.
func (r Result) WriteChart(w io.Writer, title string) error {
	first, last := r.span()
	used, waiting := make([]float64, steps), make([]float64, steps)
	// Each step has the mean over its time.
	spread := func(series []float64, from, to time.Duration, amount float64) {
		a, b := steps*float64(from-first)/float64(last-first), steps*float64(to-first)/float64(last-first)
		for i := int(a); i < steps && float64(i) < b; i++ {
			series[i] += amount * (min(b, float64(i+1)) - max(a, float64(i)))
		}
	}
	for _, run := range r.Runs {
		spread(used, run.Start, run.End, 100*r.share(run))
		spread(waiting, run.Submit, run.Start, 1)
	}

	unit, name := time.Second, "seconds"
	if last-first >= 72*time.Hour {
		unit, name = 24*time.Hour, "days"
	} else if last-first >= 3*time.Hour {
		unit, name = time.Hour, "hours"
	}
	most := max(1, slices.Max(waiting))
	return chartTemplate.Execute(w, struct {
		Title, Unit string
		Times       []tick
		Panels      []panel
	}{title, name, ticks(float64(last-first)/float64(unit), panelWidth), []panel{
		{"Utilisation, %", "#2563eb", area(used, 100), 70, ticks(100, -panelHeight)},
		{"Jobs waiting", "#d97706", area(waiting, most), 310, ticks(most, -panelHeight)},
	}})
}

// ticks marks round numbers from 0 to most, on an axis of that length.
func ticks(most, length float64) (list []tick) {
	step := math.Pow(10, math.Floor(math.Log10(most)))
	if most/step < 2 {
		step /= 5
	} else if most/step < 4 {
		step /= 2
	}
	for i := 0.0; i*step <= most; i++ {
		list = append(list, tick{math.Round(length * i * step / most), fmt.Sprintf("%.6g", i*step)})
	}
	return list
}

func area(series []float64, most float64) string {
	var path strings.Builder
	for _, value := range series {
		fmt.Fprintf(&path, "V%.1fh%d", -panelHeight*value/most, panelWidth/steps)
	}
	return "M0 0" + path.String() + "V0Z"
}
