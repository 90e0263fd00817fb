package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// DeadLetters prints a table with a row for each dead letter.
func (p *Printer) DeadLetters(letters []bus.Letter) error {
	rows := [][]string{{"NUMBER", "AGE", "CONSUMER", "SUBJECT", "ERROR"}}
	for _, letter := range letters {
		rows = append(rows, []string{
			strconv.FormatUint(letter.Number, 10), age(letter.DiedAt), letter.Consumer, abbreviate(letter.Subject), abbreviate(letter.Error),
		})
	}
	return p.Table(rows)
}

// abbreviate returns at most 100 characters of a text's first line, and "..." if the text has more.
func abbreviate(text string) string {
	firstLine, _, _ := strings.Cut(text, "\n")
	short := fmt.Sprintf("%.100s", firstLine)
	if short != text {
		short += "..."
	}
	return short
}

// DeadLetter prints a dead letter's details and its whole error. The message's header may be nil.
func (p *Printer) DeadLetter(letter bus.Letter, header map[string][]string) error {
	fields := []Field{
		{"Number", strconv.FormatUint(letter.Number, 10)},
		{"Died", Timestamp(&letter.DiedAt)},
		{"Stream", letter.Stream},
		{"Consumer", letter.Consumer},
		{"Subject", letter.Subject},
		{"Size", fmt.Sprint(letter.Size, " bytes")},
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		fields = append(fields, Field{"Header", name + ": " + strings.Join(header[name], ", ")})
	}
	err := p.Fields(fields)
	p.Indented("Error:", letter.Error)
	return err
}
