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

// chart is the template's data.
type chart struct {
	Title string
	// Unit is that of the ticks in Times.
	Unit   string
	Times  []tick
	Panels []panel
}

type panel struct {
	Title, Colour string
	// Path is the outline of the filled area, as SVG path data.
	Path  string
	Top   int
	Ticks []tick
}

type tick struct {
	At    float64
	Label string
}

// WriteChart draws utilisation and the length of the line over time, as SVG.
func (r Result) WriteChart(w io.Writer, title string) error {
	first, last := r.span()
	used, waiting := newSeries(first, last), newSeries(first, last)
	for _, run := range r.Runs {
		used.add(run.Start, run.End, 100*r.fractionOfPool(run))
		waiting.add(run.Submit, run.Start, 1)
	}
	mostWaiting := max(1, slices.Max(waiting.means))
	unit, unitName := timeUnit(last - first)
	return chartTemplate.Execute(w, chart{
		Title: title,
		Unit:  unitName,
		Times: ticks(float64(last-first)/float64(unit), panelWidth),
		Panels: []panel{
			{Title: "Utilisation, %", Colour: "#2563eb", Path: used.outline(100), Top: 70, Ticks: ticks(100, -panelHeight)},
			{Title: "Jobs waiting", Colour: "#d97706", Path: waiting.outline(mostWaiting), Top: 310, Ticks: ticks(mostWaiting, -panelHeight)},
		},
	})
}

func timeUnit(span time.Duration) (unit time.Duration, name string) {
	switch {
	case span >= 72*time.Hour:
		return 24 * time.Hour, "days"
	case span >= 3*time.Hour:
		return time.Hour, "hours"
	}
	return time.Second, "seconds"
}

// ticks marks round numbers from 0 to highest, on an axis of the given length.
func ticks(highest, length float64) (list []tick) {
	step := math.Pow(10, math.Floor(math.Log10(highest)))
	switch {
	case highest/step < 2:
		step /= 5
	case highest/step < 4:
		step /= 2
	}
	for i := 0.0; i*step <= highest; i++ {
		list = append(list, tick{At: math.Round(length * i * step / highest), Label: fmt.Sprintf("%.6g", i*step)})
	}
	return list
}

// series is the mean of a quantity in each step of the time from first to last.
type series struct {
	first, last time.Duration
	means       []float64
}

func newSeries(first, last time.Duration) series {
	return series{first: first, last: last, means: make([]float64, steps)}
}

// add raises the quantity by an amount between two times.
func (s series) add(from, to time.Duration, amount float64) {
	inSteps := func(t time.Duration) float64 { return steps * float64(t-s.first) / float64(s.last-s.first) }
	start, end := inSteps(from), inSteps(to)
	for i := int(start); i < steps && float64(i) < end; i++ {
		overlap := min(end, float64(i+1)) - max(start, float64(i))
		s.means[i] += amount * overlap
	}
}

// outline is the area under the series as SVG path data, with highest at the top of the panel.
func (s series) outline(highest float64) string {
	var path strings.Builder
	for _, mean := range s.means {
		fmt.Fprintf(&path, "V%.1fh%d", -panelHeight*mean/highest, panelWidth/steps)
	}
	return "M0 0" + path.String() + "V0Z"
}
