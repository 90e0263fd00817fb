package yamldoc

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"
	"unicode"
)

// TopLevelField returns the text of a top-level field, from the first document in
// which isValid accepts that text. It returns "" if there is no such document.
func (f File) TopLevelField(name string, isValid func(text string) bool) string {
	for _, doc := range f.Documents {
		if text := doc.Field(name).Text(); isValid(text) {
			return text
		}
	}
	return ""
}

// PeekTopLevelField is [File.TopLevelField] for a caller that needs nothing else of
// the file. It parses only an excerpt that settles the field, so it does not notice a
// fault elsewhere. It parses the whole file only if no excerpt gives a valid text.
func PeekTopLevelField(data []byte, name string, isValid func(text string) bool) string {
	text, err := decodeText(data)
	if err != nil || !containsWord(text, name) {
		return ""
	}
	if excerpt, isJSON := jsonExcerpt(text, name); isJSON {
		return ParseFile(excerpt).TopLevelField(name, isValid)
	}
	if found := ParseFile(yamlExcerpt(text, name)).TopLevelField(name, isValid); found != "" {
		return found
	}
	return ParseFile(text).TopLevelField(name, isValid)
}

// containsWord ignores case. For example, "onPreemption: requeue" does not contain the word "queue".
func containsWord(text []byte, word string) bool {
	for candidate := range bytes.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if len(candidate) == len(word) && bytes.EqualFold(candidate, []byte(word)) {
			return true
		}
	}
	return false
}

// jsonExcerpt returns a JSON object with every field removed but the named field.
// The other fields are only scanned, which is far cheaper than parsing them.
func jsonExcerpt(text []byte, name string) (excerpt []byte, isJSON bool) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, false
	}
	maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool { return !strings.EqualFold(key, name) })
	excerpt, err := json.Marshal(fields)
	return excerpt, err == nil
}

// yamlExcerpt returns the text up to the end of the first line that begins with "name:",
// or nil if there is no such line. If that line is inside quotes or brackets, the
// excerpt does not close them, and so fails to parse.
//
// Programs that sort keys often write the field last. A last line cannot be inside quotes
// or brackets, unless it closes them in what looks like a comment, so it is returned alone.
func yamlExcerpt(text []byte, name string) []byte {
	key := []byte(name + ":")
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		if !bytes.HasPrefix(line, key) {
			continue
		}
		isLastLine := len(bytes.TrimSpace(text[end:])) == 0
		if isLastLine && !bytes.ContainsRune(line, '#') {
			return line
		}
		return text[:end]
	}
	return nil
}
