package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"
)

// printer writes whole lines, from any goroutine, and keeps the first error.
type printer struct {
	mu  sync.Mutex
	w   io.Writer
	err error
}

func (p *printer) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := p.w.Write(data)
	p.err = cmp.Or(p.err, err)
	return n, err
}

func (p *printer) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *printer) write(data []byte) { _, _ = p.Write(data) } // failure has the error

// line prints one line, as plain text whatever its arguments hold.
func (p *printer) line(format string, args ...any) {
	p.write([]byte(plain(fmt.Sprintf(format, args...)) + "\n"))
}

func (p *printer) json(v any) error {
	encoder := json.NewEncoder(p)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

func (p *printer) table(rows [][]string) error {
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				text.WriteByte('\t')
			}
			text.WriteString(cmp.Or(strings.ReplaceAll(plain(cell), "\t", " "), "-"))
		}
		text.WriteByte('\n')
	}
	aligned := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(aligned, text.String()); err != nil {
		return err
	}
	return aligned.Flush()
}

// plain escapes what a terminal would obey instead of showing.
func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// pairs reads like "a=1, b=2".
func pairs(values map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, key+"="+values[key])
	}
	return strings.Join(parts, ", ")
}

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
