package yamldoc

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonReader turns valid JSON into the nodes that the YAML library would give.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	// offset and line are the position of the end of the last token that was read.
	offset int64
	line   int
}

func newJSONReader(text []byte) *jsonReader {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return &jsonReader{decoder: decoder, text: text, line: 1}
}

func (r *jsonReader) readValue() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	r.line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = nullTag
	case string:
		node.SetString(token)
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		node.Content, err = r.readChildren()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// readChildren reads an array's items, or an object's keys and values, and then the closing bracket.
func (r *jsonReader) readChildren() ([]*yaml.Node, error) {
	var children []*yaml.Node
	for r.decoder.More() {
		child, err := r.readValue()
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	_, err := r.decoder.Token()
	return children, err
}
