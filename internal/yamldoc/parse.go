// Package yamldoc reads YAML and JSON into Go types for files that people
// write. It reports every fault with its path and line, takes an unquoted
// number as the text it is written with, and refuses input past its limits
// before expanding it.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/events"
)

// The limits on a file, with its aliases expanded.
const (
	maxDepth  = 64
	maxValues = 2_000_000
	maxText   = 4 * events.MaxFileSize
)

// Parse returns a file's documents, leaving out empty ones. If the file cannot
// be read it returns none, and the report says why.
func Parse(data []byte, report *Report) []*Value {
	nodes, err := parse(data)
	if err != nil {
		report.fail(err)
		return nil
	}
	var docs []*Value
	size := measure{sizes: map[*yaml.Node]extent{}}
	for _, node := range nodes {
		if err := size.add(node); err != nil {
			report.fail(err)
			return nil
		}
		if node.Tag != nullTag {
			docs = append(docs, &Value{node: node, line: node.Line, report: report})
		}
	}
	return docs
}

func parse(data []byte) ([]*yaml.Node, error) {
	if len(data) > events.MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB; split it", events.MaxFileSize>>20)
	}
	// Counting separators is far cheaper than finding out by parsing.
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte("\n")) > maxValues {
		return nil, errTooMany
	}
	// The YAML library refuses some valid JSON, such as \/ and surrogate pairs.
	if text := bytes.TrimPrefix(data, []byte("\ufeff")); json.Valid(text) {
		node, err := newJSONReader(text).value()
		return []*yaml.Node{node}, err
	}
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, syntaxError(err)
		}
		nodes = append(nodes, doc.Content...)
	}
}

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(err error) error {
	match := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	return lineError{line, fmt.Errorf("not valid YAML or JSON: %s", match[2])}
}

type lineError struct {
	line int
	error
}

var errTooMany = fmt.Errorf("the file has more than the limit of %d values or lines, counting what its aliases expand to; split it", maxValues)

// measure sizes documents without expanding them.
type measure struct {
	sizes map[*yaml.Node]extent // of anchored nodes
	total extent
}

type extent struct{ values, text, depth int }

func (m *measure) add(doc *yaml.Node) error {
	size, err := m.of(doc, 1)
	if err != nil {
		return err
	}
	return m.total.include(size, doc.Line)
}

func (m *measure) of(node *yaml.Node, depth int) (size extent, err error) {
	if node.Kind == yaml.AliasNode {
		var done bool
		if size, done = m.sizes[node.Alias]; !done {
			return size, lineError{node.Line, fmt.Errorf("the alias *%s is inside its own anchor", node.Value)}
		}
	} else {
		size = extent{values: 1, text: len(node.Value)}
	}
	if depth+size.depth > maxDepth {
		return size, lineError{node.Line, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)}
	}
	for _, child := range node.Content {
		childSize, err := m.of(child, depth+1)
		if err == nil {
			err = size.include(childSize, child.Line)
		}
		if err != nil {
			return size, err
		}
	}
	if node.Anchor != "" {
		m.sizes[node] = size
	}
	return size, nil
}

func (e *extent) include(child extent, line int) error {
	e.values, e.text, e.depth = e.values+child.values, e.text+child.text, max(e.depth, child.depth+1)
	switch {
	case e.values > maxValues:
		return lineError{line, errTooMany}
	case e.text > maxText:
		return lineError{line, fmt.Errorf("the file's aliases expand to more than the limit of %d MiB; split it", maxText>>20)}
	}
	return nil
}
