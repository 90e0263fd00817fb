package render

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
)

// maxPartialLineBytes is how much of a line is buffered while its end has not arrived.
const maxPartialLineBytes = 64 << 10

// LogStyle says how to print members' output. By default, each line follows its rank in brackets.
type LogStyle struct {
	// Raw writes the bytes unchanged. It overrides the other fields.
	Raw bool
	// JSON prints an object for each line.
	JSON bool
	// HideRank leaves out the brackets.
	HideRank bool
	// Label goes before the rank, inside the brackets.
	Label string
}

// LogWriter prints the output of one attempt's members, which arrives in chunks, as whole lines.
type LogWriter struct {
	out     *Printer
	attempt int
	style   LogStyle
	// partialLines has each rank's output since its last newline.
	partialLines map[int][]byte
}

// NewLogWriter returns a writer. The caller must call Flush at the end.
func NewLogWriter(out *Printer, attempt int, style LogStyle) *LogWriter {
	return &LogWriter{out: out, attempt: attempt, style: style, partialLines: map[int][]byte{}}
}

// Add prints the lines that a chunk of a member's output completes.
func (w *LogWriter) Add(rank int, chunk []byte) {
	if w.style.Raw {
		_, _ = w.out.Write(chunk) // The printer remembers the error.
		return
	}
	text := slices.Concat(w.partialLines[rank], chunk)
	delete(w.partialLines, rank)
	for line := range bytes.Lines(text) {
		if bytes.HasSuffix(line, []byte("\n")) || len(line) >= maxPartialLineBytes {
			w.printLine(rank, line)
		} else {
			w.partialLines[rank] = line
		}
	}
}

// Flush prints each member's last line, if that line has no newline.
func (w *LogWriter) Flush() {
	for _, rank := range slices.Sorted(maps.Keys(w.partialLines)) {
		w.printLine(rank, w.partialLines[rank])
	}
	clear(w.partialLines)
}

type jsonLogLine struct {
	Attempt int    `json:"attempt"`
	Rank    int    `json:"rank"`
	Line    string `json:"line"`
}

func (w *LogWriter) printLine(rank int, line []byte) {
	line = bytes.TrimRight(line, "\r\n")
	if w.style.JSON {
		_ = w.out.JSON(jsonLogLine{Attempt: w.attempt, Rank: rank, Line: string(line)}) // The printer remembers the error.
		return
	}
	prefix := ""
	if !w.style.HideRank {
		prefix = fmt.Sprintf("[%s%d] ", w.style.Label, rank)
	}
	// A progress bar redraws its line after a carriage return. Each drawing becomes a line of its own.
	for drawing := range bytes.SplitSeq(bytes.TrimLeft(line, "\r"), []byte("\r")) {
		w.out.Line("%s%s", prefix, drawing)
	}
}
