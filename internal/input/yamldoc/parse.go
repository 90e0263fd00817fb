package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-scheduler/muster/events"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// File is a parsed file. Parsing is the costly step, so code that looks at a file
// more than once passes a File around, and not the file's bytes.
type File struct {
	// Documents is empty if the file could not be parsed.
	Documents []*Value
	// Report receives every fault that is found in the documents.
	Report *Report
}

// ParseFile parses a file with a new report.
func ParseFile(data []byte) File {
	report := new(Report)
	return File{Documents: Parse(data, report), Report: report}
}

// Parse returns a file's documents, leaving out empty documents. If the file
// cannot be parsed, Parse returns no documents and the report says why.
func Parse(data []byte, report *Report) []*Value {
	roots, err := parseNodes(data)
	if err == nil {
		err = checkLimits(roots)
	}
	if err != nil {
		report.addParseError(err)
		return nil
	}
	state := &fileState{report: report, fieldIndexes: map[*yaml.Node]map[string]mapEntry{}}
	var docs []*Value
	for _, root := range roots {
		if root.Tag != nullTag {
			docs = append(docs, &Value{node: root, line: root.Line, file: state})
		}
	}
	return docs
}

// parseNodes returns the root node of each document.
func parseNodes(data []byte) ([]*yaml.Node, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if estimateValues(text) > maxValues {
		return nil, errTooManyValues
	}
	// The YAML library refuses some valid JSON, such as \/ and surrogate pairs.
	if json.Valid(text) {
		root, err := newJSONReader(text).readValue()
		return []*yaml.Node{root}, err
	}
	roots, err := parseYAML(text)
	if err != nil {
		return nil, explainSyntaxError(text, err)
	}
	return roots, nil
}

// decodeText checks a file's size, and returns its text as UTF-8 with no byte order mark.
func decodeText(data []byte) ([]byte, error) {
	if len(data) > events.MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB; split it", events.MaxFileSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		line := 1 + bytes.Count(text, []byte("\n")) // The text ends just before the invalid byte.
		return nil, lineError{line, errors.New("the text is not UTF-8; save the file as UTF-8")}
	}
	return text, nil
}

func parseYAML(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, err
		}
		roots = append(roots, doc.Content...)
	}
}

// lineError is a parse error at a known line.
type lineError struct {
	line int
	error
}
