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
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-scheduler/muster/events"
)

// The limits on a file, with its aliases expanded.
const (
	maxDepth  = 64
	maxValues = 2_000_000
	maxText   = 4 * events.MaxFileSize
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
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
	shared := &file{report: report, indexes: map[*yaml.Node]map[string]pair{}}
	size := measure{sizes: map[*yaml.Node]extent{}}
	for _, node := range nodes {
		if err := size.add(node); err != nil {
			report.fail(err)
			return nil
		}
		if node.Tag != nullTag {
			docs = append(docs, &Value{node: node, line: node.Line, file: shared})
		}
	}
	return docs
}

func parse(data []byte) ([]*yaml.Node, error) {
	if len(data) > events.MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB; split it", events.MaxFileSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return nil, lineError{1 + bytes.Count(text, []byte("\n")), errors.New("the text is not UTF-8; save the file as UTF-8")}
	}
	// Counting what opens a value is far cheaper than finding out by parsing.
	count := func(mark string) int { return bytes.Count(text, []byte(mark)) }
	if max(count("\n"), count("\r"))+count(",")+count("[")+count("{")+count("- ")+count("? ") > maxValues {
		return nil, errTooMany
	}
	// The YAML library refuses some valid JSON, such as \/ and surrogate pairs.
	if json.Valid(text) {
		node, err := newJSONReader(text).value()
		return []*yaml.Node{node}, err
	}
	nodes, err := parseYAML(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	return nodes, nil
}

func parseYAML(text []byte) (nodes []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, doc.Content...)
	}
}

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// maxSearch is the largest file that is parsed again to find a syntax error.
const maxSearch = 256 << 10

func syntaxError(text []byte, err error) error {
	match := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	// The library names no line, or one near the start of the enclosing block.
	// The fault is where the file, cut short, first fails in the same way.
	message := match[2]
	if strings.HasPrefix(message, "unknown anchor") { // it quotes the text, which may be a password
		message = "an alias has no anchor; quote a value that begins with *"
	}
	if len(text) <= maxSearch {
		lines := bytes.SplitAfter(text, []byte("\n"))
		line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, early := parseYAML(bytes.Join(lines[:i+1], nil))
			return early != nil && early.Error() == err.Error()
		})
		message += hint(bytes.Join(lines[max(line-3, 0):line], nil))
	}
	if strings.HasPrefix(match[2], "exceeded max depth") {
		return lineError{line, errTooDeep}
	}
	return lineError{line, fmt.Errorf("not valid YAML or JSON: %s", message)}
}

// hints name the causes that the library's messages do not.
var hints = []struct {
	sign *regexp.Regexp
	text string
}{
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines"},
	{regexp.MustCompile(`\x{a0}`), "replace the no-break space on or just above this line with a plain one"},
	{regexp.MustCompile(`(?m)^\s*(//|/\*)`), "a comment begins with #"},
	{regexp.MustCompile(`(?m)^ *\t\s*[^\s"{}\[\]]`), "indent with spaces, not tabs"},
}

func hint(near []byte) string {
	for _, h := range hints {
		if h.sign.Match(near) {
			return "; " + h.text
		}
	}
	return ""
}

type lineError struct {
	line int
	error
}

var (
	errTooMany = fmt.Errorf("the file has more than the limit of %d values or lines, counting what its aliases expand to; split it", maxValues)
	errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
)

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
		size, done = m.sizes[node.Alias]
		if !done {
			return size, lineError{node.Line, fmt.Errorf("the alias *%s is inside its own anchor", node.Value)}
		}
	} else {
		size = extent{values: 1, text: len(node.Value)}
	}
	if depth+size.depth > maxDepth {
		return size, lineError{node.Line, errTooDeep}
	}
	if err := checkMerges(node); err != nil {
		return size, err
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

// checkMerges refuses a << that would merge nothing, as when its * is forgotten.
func checkMerges(node *yaml.Node) error {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Tag != mergeTag {
			continue
		}
		for _, other := range mergedBy(node.Content[i+1]) {
			if resolve(other).Kind != yaml.MappingNode {
				return lineError{other.Line, errors.New("<< can merge only maps; write it like <<: *anchor")}
			}
		}
	}
	return nil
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
