package simulate

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Job is one row of a trace.
type Job struct {
	Name string
	// Submit counts from the trace's own zero. Limit is 0 if there is none.
	Submit, Run, Limit time.Duration
	// Size is in processors or GPUs.
	Size int
}

// LineError is a fault in a trace.
type LineError struct {
	Line int
	Err  error
}

func (e LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func text(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// ReadSWF reads a log in the Standard Workload Format.
func ReadSWF(r io.Reader) (jobs []Job, err error) {
	lines := bufio.NewScanner(text(r))
	for line := 1; lines.Scan(); line++ {
		content, _, _ := strings.Cut(lines.Text(), ";")
		fields := strings.Fields(content)
		if len(fields) == 0 {
			continue
		} else if len(fields) < 9 {
			return nil, LineError{line, fmt.Errorf("a job has 18 fields, and this line has %d; if it is CSV, name the file .csv", len(fields))}
		}
		row := row{unit: time.Second}
		job := Job{
			Name: fields[0], Submit: row.time("the submit time (field 2)", fields[1]), Run: row.time("the run time (field 4)", fields[3]),
			Limit: max(0, row.time("the time limit (field 9)", fields[8])), Size: row.count("the processors asked for (field 8)", fields[7]),
		}
		if job.Size <= 0 { // -1 is unknown
			job.Size = row.count("the processors given (field 5)", fields[4])
		}
		if row.err != nil {
			return nil, LineError{line, row.err}
		}
		jobs = append(jobs, job)
	}
	return jobs, lines.Err()
}

// The columns of a CSV trace, each with the names that it may have.
var (
	submitNames   = []string{"submit", "submit_time", "submission_time"}
	durationNames = []string{"duration"}
	gpuNames      = []string{"gpus", "gpu", "num_gpu", "num_gpus"}
	limitNames    = []string{"time_limit"}
	jobNames      = []string{"job", "job_id"}
)

// ReadCSV reads a table with a header, whose times are in the given unit.
func ReadCSV(r io.Reader, unit time.Duration) (jobs []Job, err error) {
	table := csv.NewReader(text(r))
	table.Comment, table.TrimLeadingSpace = '#', true
	header, err := table.Read()
	if err != nil {
		return nil, csvError(err)
	}
	column := func(names []string) int {
		return slices.IndexFunc(header, func(name string) bool {
			return slices.Contains(names, strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), " ", "_"))
		})
	}
	for _, names := range [][]string{submitNames, durationNames, gpuNames} {
		if line, _ := table.FieldPos(0); column(names) < 0 {
			return nil, LineError{line, fmt.Errorf("the header has no column named %s; it must be the first row, with commas between the names",
				strings.Join(names, " or "))}
		}
	}
	submit, duration, gpus, limit, name := column(submitNames), column(durationNames), column(gpuNames), column(limitNames), column(jobNames)
	for {
		fields, err := table.Read()
		switch {
		case errors.Is(err, io.EOF):
			return jobs, nil
		case len(fields) > 0 && strings.TrimSpace(strings.Join(fields, "")) == "":
			continue // a spreadsheet's empty row
		case err != nil:
			return nil, csvError(err)
		}
		row := row{unit: unit}
		job := Job{
			Name: strconv.Itoa(len(jobs) + 1), Submit: row.time(header[submit], fields[submit]),
			Run: row.time(header[duration], fields[duration]), Size: row.count(header[gpus], fields[gpus]),
		}
		if limit >= 0 {
			job.Limit = max(0, row.time(header[limit], cmp.Or(fields[limit], "0")))
		}
		if name >= 0 {
			job.Name = strings.TrimSpace(fields[name])
		}
		if line, _ := table.FieldPos(0); row.err != nil {
			return nil, LineError{line, row.err}
		}
		jobs = append(jobs, job)
	}
}

func csvError(err error) error {
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		return LineError{fault.Line, fault.Err}
	} else if errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	}
	return err
}

// row reads numbers, and keeps the first fault.
type row struct {
	unit time.Duration
	err  error
}

// maxTime admits Unix times, and leaves room to add the waits.
const maxTime = 100 * 365 * 24 * time.Hour

func (r *row) number(what, text string, most float64) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(math.Abs(n) <= most) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s is %.40q; expected a plain number, at most %.0f", what, text, most))
		return 0
	}
	return n
}

func (r *row) time(what, text string) time.Duration {
	return time.Duration(r.number(what, text, float64(maxTime/r.unit)) * float64(r.unit))
}

func (r *row) count(what, text string) int {
	n := r.number(what, text, math.MaxInt32)
	if n != math.Trunc(n) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s is %s; only whole ones can be scheduled, so round it up", what, text))
	}
	return int(n)
}
