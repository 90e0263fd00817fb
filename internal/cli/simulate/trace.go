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
	// User is empty if it is not known.
	User string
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

// decodeText reads UTF-8, or whatever encoding a byte order mark names.
func decodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// ReadSWF reads a log in the Standard Workload Format.
func ReadSWF(r io.Reader) (jobs []Job, err error) {
	lines := bufio.NewScanner(decodeText(r))
	line := 0
	for lines.Scan() {
		line++
		content, _, _ := strings.Cut(lines.Text(), ";")
		fields := strings.Fields(content)
		if len(fields) == 0 {
			continue
		}
		job, err := parseSWFJob(fields)
		if err != nil {
			return nil, LineError{line, err}
		}
		jobs = append(jobs, job)
	}
	return jobs, lines.Err()
}

func parseSWFJob(fields []string) (Job, error) {
	const fieldsNeeded, userField = 9, 12
	if len(fields) < fieldsNeeded {
		return Job{}, fmt.Errorf("a job has 18 fields, and this line has %d; if it is CSV, name the file .csv", len(fields))
	}
	p := numberParser{unit: time.Second}
	job := Job{
		Name:   fields[0],
		Submit: p.time("the submit time (field 2)", fields[1]),
		Run:    p.time("the run time (field 4)", fields[3]),
		Limit:  max(0, p.time("the time limit (field 9)", fields[8])),
		Size:   p.count("the processors asked for (field 8)", fields[7]),
	}
	if job.Size <= 0 { // -1 is unknown
		job.Size = p.count("the processors given (field 5)", fields[4])
	}
	if len(fields) >= userField && fields[userField-1] != "-1" {
		job.User = fields[userField-1]
	}
	return job, p.err
}

// The columns of a CSV trace, each with the names that it may have.
var (
	submitNames   = []string{"submit", "submit_time", "submission_time"}
	durationNames = []string{"duration"}
	gpuNames      = []string{"gpus", "gpu", "num_gpu", "num_gpus"}
	limitNames    = []string{"time_limit"}
	jobNames      = []string{"job", "job_id"}
	userNames     = []string{"user"}
)

// ReadCSV reads a table with a header, whose times are in the given unit.
func ReadCSV(r io.Reader, unit time.Duration) (jobs []Job, err error) {
	table := csv.NewReader(decodeText(r))
	table.Comment = '#'
	table.TrimLeadingSpace = true
	header, err := table.Read()
	if err != nil {
		return nil, csvError(err)
	}
	columns, err := findColumns(header)
	if err != nil {
		return nil, atCurrentLine(table, err)
	}
	for {
		fields, err := table.Read()
		if errors.Is(err, io.EOF) {
			return jobs, nil
		}
		if isBlankRow(fields) {
			continue
		}
		if err != nil {
			return nil, csvError(err)
		}
		job, err := columns.parseJob(fields, unit, len(jobs)+1)
		if err != nil {
			return nil, atCurrentLine(table, err)
		}
		jobs = append(jobs, job)
	}
}

// isBlankRow recognises the rows of empty cells that spreadsheets write, whatever their length.
func isBlankRow(fields []string) bool {
	return len(fields) > 0 && strings.TrimSpace(strings.Join(fields, "")) == ""
}

// csvColumns has the position of each column. An optional column that is missing has -1.
type csvColumns struct {
	header                 []string
	submit, duration, gpus int
	limit, name, user      int
}

func findColumns(header []string) (csvColumns, error) {
	find := func(names []string) int {
		return slices.IndexFunc(header, func(name string) bool {
			return slices.Contains(names, strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), " ", "_"))
		})
	}
	for _, required := range [][]string{submitNames, durationNames, gpuNames} {
		if find(required) < 0 {
			return csvColumns{}, fmt.Errorf("the header has no column named %s; it must be the first row, with commas between the names",
				strings.Join(required, " or "))
		}
	}
	return csvColumns{
		header:   header,
		submit:   find(submitNames),
		duration: find(durationNames),
		gpus:     find(gpuNames),
		limit:    find(limitNames),
		name:     find(jobNames),
		user:     find(userNames),
	}, nil
}

// parseJob names the job by its number if the table has no names.
func (c csvColumns) parseJob(fields []string, unit time.Duration, number int) (Job, error) {
	p := numberParser{unit: unit}
	job := Job{
		Name:   strconv.Itoa(number),
		Submit: p.time(c.header[c.submit], fields[c.submit]),
		Run:    p.time(c.header[c.duration], fields[c.duration]),
		Size:   p.count(c.header[c.gpus], fields[c.gpus]),
	}
	if c.limit >= 0 {
		job.Limit = max(0, p.time(c.header[c.limit], cmp.Or(fields[c.limit], "0")))
	}
	if c.name >= 0 {
		job.Name = strings.TrimSpace(fields[c.name])
	}
	if c.user >= 0 {
		job.User = strings.TrimSpace(fields[c.user])
	}
	return job, p.err
}

func atCurrentLine(table *csv.Reader, err error) LineError {
	line, _ := table.FieldPos(0)
	return LineError{line, err}
}

func csvError(err error) error {
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		return LineError{fault.Line, fault.Err}
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	}
	return err
}

// numberParser reads the numbers of one row, and keeps the first error.
type numberParser struct {
	unit time.Duration
	err  error
}

// maxTime admits Unix times, and leaves room to add the waits.
const maxTime = 100 * 365 * 24 * time.Hour

func (p *numberParser) number(what, text string, highest float64) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > highest {
		p.err = cmp.Or(p.err, fmt.Errorf("%s is %.40q; expected a plain number, at most %.0f", what, text, highest))
		return 0
	}
	return n
}

func (p *numberParser) time(what, text string) time.Duration {
	return time.Duration(p.number(what, text, float64(maxTime/p.unit)) * float64(p.unit))
}

func (p *numberParser) count(what, text string) int {
	n := p.number(what, text, math.MaxInt32)
	if n != math.Trunc(n) {
		p.err = cmp.Or(p.err, fmt.Errorf("%s is %s; only whole ones can be scheduled, so round it up", what, text))
	}
	return int(n)
}
