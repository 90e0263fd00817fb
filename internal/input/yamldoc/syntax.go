package yamldoc

import (
	"bytes"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// maxReparseBytes is the size of the largest file that is parsed again to locate a syntax error.
const maxReparseBytes = 256 << 10

// libraryError splits an error of the YAML library into its line, if it has one, and its message.
var libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// explainSyntaxError gives an error of the YAML library the right line and, where possible, a remedy.
func explainSyntaxError(text []byte, err error) error {
	match := libraryError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	message := match[2]
	if strings.HasPrefix(message, "unknown anchor") {
		// The library's message quotes the text, which may be a password.
		message = "an alias has no anchor; quote a value that begins with *"
	}
	if len(text) <= maxReparseBytes {
		lines := bytes.SplitAfter(text, []byte("\n"))
		line = findErrorLine(lines, err)
		lastThreeLines := bytes.Join(lines[max(line-3, 0):line], nil)
		if remedy := findRemedy(lastThreeLines); remedy != "" {
			message += "; " + remedy
		}
	}
	if strings.HasPrefix(message, "exceeded max depth") {
		return lineError{line, errTooDeep}
	}
	return lineError{line, fmt.Errorf("not valid YAML or JSON: %s", message)}
}

// findErrorLine returns the first line after which the file, if cut there, fails with the
// same error. The library itself names no line, or a line near the start of the enclosing block.
func findErrorLine(lines [][]byte, err error) int {
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		_, prefixErr := parseYAML(bytes.Join(lines[:i+1], nil))
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
}

// commonMistakes are causes of syntax errors that the library's messages do not name.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines"},
	{regexp.MustCompile(`\x{a0}`), "replace the no-break space on or just above this line with a plain one"},
	{regexp.MustCompile(`(?m)^\s*(//|/\*)`), "a comment begins with #"},
	{regexp.MustCompile(`(?m)^ *\t\s*[^\s"{}\[\]]`), "indent with spaces, not tabs"},
}

func findRemedy(text []byte) string {
	for _, mistake := range commonMistakes {
		if mistake.pattern.Match(text) {
			return mistake.remedy
		}
	}
	return ""
}
