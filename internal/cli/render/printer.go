// Package render formats what the muster command prints. Text from members, job files and
// servers may hold control characters, so every line and table cell is escaped first. Only
// [Printer.Write] and raw logs pass bytes through unchanged.
package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Printer writes to one output, and remembers the first error of a write.
// It is safe for concurrent use, and lines from different goroutines do not mix.
type Printer struct {
	mu  sync.Mutex
	w   io.Writer
	err error
}

// NewPrinter returns a printer that writes to w.
func NewPrinter(w io.Writer) *Printer { return &Printer{w: w} }

// Write writes bytes unchanged.
func (p *Printer) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := p.w.Write(data)
	p.err = cmp.Or(p.err, err)
	return n, err
}

// Err returns the first error of any write, or nil.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Line prints one line, with any control characters escaped.
func (p *Printer) Line(format string, args ...any) {
	_, _ = p.Write([]byte(EscapeControls(fmt.Sprintf(format, args...)) + "\n")) // Err returns the error.
}

// Indented prints a title, and then each line of a text with an indent.
func (p *Printer) Indented(title, text string) {
	p.Line("%s", title)
	for line := range strings.Lines(text) {
		p.Line("  %s", strings.TrimSuffix(line, "\n"))
	}
}

// JSON prints a value as one line of JSON.
func (p *Printer) JSON(value any) error {
	encoder := json.NewEncoder(p)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// List is the JSON form of every list that a command prints.
type List[T any] struct {
	Items []T `json:"items"`
}

// NewList returns a list whose items are never null in JSON.
func NewList[T any](items []T) List[T] { return List[T]{Items: nonNil(items)} }

// nonNil makes an empty slice appear in JSON as [] and not as null.
func nonNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// Table prints rows in aligned columns. An empty cell is shown as "-".
func (p *Printer) Table(rows [][]string) error {
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				text.WriteByte('\t')
			}
			text.WriteString(cmp.Or(strings.ReplaceAll(EscapeControls(cell), "\t", " "), "-"))
		}
		text.WriteByte('\n')
	}
	aligned := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(aligned, text.String()); err != nil {
		return err
	}
	return aligned.Flush()
}

// Field is one "Name:  value" line.
type Field struct{ Name, Value string }

// Fields prints the fields that have a value, with the values aligned.
func (p *Printer) Fields(fields []Field) error {
	var rows [][]string
	for _, field := range fields {
		if field.Value != "" {
			rows = append(rows, []string{field.Name + ":", field.Value})
		}
	}
	return p.Table(rows)
}

// ProgressBar returns a function that updates a progress bar. It draws nothing unless the output is a terminal.
func (p *Printer) ProgressBar(description string) func(done, total int) {
	file, isFile := p.w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return func(int, int) {}
	}
	var bar *progressbar.ProgressBar
	return func(done, total int) {
		if bar == nil {
			bar = progressbar.NewOptions(total,
				progressbar.OptionSetWriter(file),
				progressbar.OptionSetDescription(description),
				progressbar.OptionShowCount(),
				progressbar.OptionThrottle(50*time.Millisecond),
				progressbar.OptionClearOnFinish())
		}
		_ = bar.Set(done) // A bar that cannot be drawn does no harm.
	}
}

// EscapeControls escapes the characters that a terminal would act on and not show. It keeps tabs.
func EscapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
