package yamldoc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-scheduler/muster/events"
)

type sample struct {
	Name     string                       `json:"name"`
	Count    int32                        `json:"count"`
	FileMode int32                        `json:"fileMode"`
	Weight   float64                      `json:"weight"`
	Ready    bool                         `json:"ready"`
	Timeout  time.Duration                `json:"timeout"`
	Port     intstr.IntOrString           `json:"port"`
	Words    []string                     `json:"words"`
	Labels   map[string]string            `json:"labels"`
	Amounts  map[string]resource.Quantity `json:"amounts"`
	Inner    *sample                      `json:"inner"`
}

func decode(text string, mode Mode) (s sample, report *Report) {
	report = new(Report)
	for _, doc := range Parse([]byte(text), report) {
		doc.Decode(&s, mode)
	}
	return s, report
}

func describe(faults []events.Fault) (lines []string) {
	for _, f := range faults {
		lines = append(lines, Describe("f", f))
	}
	return lines
}

func TestAtFollowsPath(t *testing.T) {
	doc := Parse([]byte(`{a: [{"b.c/d[0]\"": {e: here}}]}`), new(Report))[0]
	want := doc.Field("a").Index(0).Field(`b.c/d[0]"`, "e")
	assert.Equal(t, "here", doc.At(want.Path()).Text())
	assert.Equal(t, "a[1].absent", doc.At("a[1].absent").Path())
}

func TestValuesAreReadAsWritten(t *testing.T) {
	for text, want := range map[string]sample{
		"words: [1.10, 007, 1e3, no, 2026-01-02, 0x1f]":                 {Words: []string{"1.10", "007", "1e3", "no", "2026-01-02", "0x1f"}},
		`{"words": [1.10, true, "a\/b", "\ud83d\ude00"]}`:               {Words: []string{"1.10", "true", "a/b", "😀"}},
		"{count: 010, fileMode: 0644, weight: '0.5'}":                   {Count: 10, FileMode: 0o644, Weight: 0.5},
		"{count: 3.0, ready: Yes, timeout: 1h30m}":                      {Count: 3, Ready: true, Timeout: 90 * time.Minute},
		"{port: 80, inner: {port: '80'}}":                               {Port: intstr.FromInt32(80), Inner: &sample{Port: intstr.FromString("80")}},
		"{name: ~, inner: , labels: {a: x, A: y}}":                      {Labels: map[string]string{"a": "x", "A": "y"}},
		"{<<: [{name: a, count: 1}, {count: 2, ready: true}], name: b}": {Name: "b", Count: 1, Ready: true},
	} {
		got, report := decode(text, Strict)
		assert.Empty(t, report.Errors(), text)
		assert.Equal(t, want, got, text)
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"count: many":              `f:1: count: expected a whole number that fits in 32 bits`,
		"count: 3000000000":        `f:1: count: expected a whole number that fits in 32 bits`,
		"weight: .inf":             `f:1: weight: expected a number`,
		"ready: maybe":             `f:1: ready: expected true or false`,
		"timeout: 90":              `f:1: timeout: "90" is not a duration`,
		"timeout: -1s":             `f:1: timeout: "-1s" is not a duration`,
		"timeout: 2562047h":        `f:1: timeout: the duration 2562047h is out of range`,
		"amounts: {a: -1}":         `f:1: amounts.a: the quantity -1 is negative`,
		"amounts: {a: 16GB}":       `f:1: amounts.a: "16GB" is not a quantity`,
		"amounts: {a: Gi}":         `f:1: amounts.a: "Gi" is not a quantity`,
		"amounts: {a: 2Pi}":        `f:1: amounts.a: the quantity "2Pi" is out of range`,
		"amounts: {a: 1e-9999999}": `f:1: amounts.a: the quantity "1e-9999999" is out of range`,
		"amounts: {a: 0,5}":        `f:1: amounts.5: this has no value`,
		"words: one":               `f:1: words: expected a list, but found a single value`,
		"words:\n- a\n-\n":         `f:3: words[1]: this item is empty`,
		"labels:\n  a.b/c: [x]":    `f:2: labels["a.b/c"]: expected a single value, but found a list`,
		"labels: {[a]: b}":         `f:1: labels: the key on line 1 is not plain text`,
		"name: a\nname: b":         `f:2: name: this is already set on line 1`,
		"inner:\n  cuont: 1":       `f:2: inner.cuont: unknown field; did you mean "count"?`,
		"Name: a":                  `f:1: Name: unknown field; did you mean "name"?`,
		"flavour: a":               `f:1: flavour: unknown field; the fields here are amounts, count,`,
		"{\n\t\"count\":\n[]}":     `f:2: count: expected a single value`,
		"name: a\n<<: base":        `f:2: << can merge only maps`,
		"inner: &a\n  inner: *a":   `f:2: the alias *a is inside its own anchor`,
		"count: 1\nname: caf\xe9":  `f:2: the text is not UTF-8`,
		"{\"name\":\n\"caf\xe9\"}": `f:2: the text is not UTF-8`,

		// The library's own line is missing or wrong for most of these.
		"name: a\ninner:\n  name: b\n  count: 1\n ready: true\nweight: 1": `f:5: not valid YAML or JSON: did not find expected key`,
		"name: a\ncount: 1\nwords: [a, b\nready: true\n":                  `f:3: not valid YAML or JSON: did not find expected ','`,
		"count: 1\nname: 'a\nready: true\n":                               `f:2: not valid YAML or JSON: found unexpected end of stream`,
		"name: a\ninner:\n\tname: b\n":                                    `f:3: not valid YAML or JSON: found character that cannot start any token; indent with spaces`,
		"name: a\ncount: 1\ninner: *base\nready: true":                    `f:3: not valid YAML or JSON: an alias has no anchor`,
		"```yaml\nname: a\n```":                                           "f:1: not valid YAML or JSON: found character that cannot start any token; remove the ``` lines",
		"name:\u00a0a\ncount: 1":                                          `; replace the no-break space`,
		"// why\n{\n  \"count\": 1\n}":                                    `; a comment begins with #`,
		"name: a\ncount: \x00\nready: true":                               `f:2: not valid YAML or JSON: control characters`,
		"{\n\"count\": 1,\n\"name\": \"a\"\n\"ready\": true\n}":           `f:3: not valid YAML or JSON: did not find expected ','`,
	} {
		_, report := decode(text, Strict)
		if got := describe(report.Errors()); assert.Len(t, got, 1, text) {
			assert.Contains(t, got[0], want)
		}
	}
}

func TestLenient(t *testing.T) {
	got, report := decode("NAME: a\nflavour: b\ncuont: 1\nlabels: {a: }\n<<: {Labels: {}}", Lenient)
	assert.Equal(t, sample{Name: "a", Labels: map[string]string{"a": ""}}, got)
	assert.Equal(t, []string{"f:2: flavour: unknown field, which is ignored"}, describe(report.Warnings()))
	assert.Equal(t, []string{
		`f:3: cuont: unknown field; did you mean "count"?`,
		`f:5: Labels: this is already set on line 4; keep one`,
	}, describe(report.Errors()))
}

func TestAFaultThatOnlyFollowsIsLeftOut(t *testing.T) {
	var report Report
	doc := Parse([]byte("cuont: 1\ninner: text\nweight: heavy"), &report)[0]
	doc.Decode(new(sample), Strict)
	for _, path := range [][]string{{"count"}, {"inner", "inner", "name"}, {"weight"}, {"name"}} {
		doc.Field(path...).Errorf("set this")
	}
	var paths []string
	for _, f := range report.Errors() {
		paths = append(paths, f.Path)
	}
	assert.Equal(t, []string{"cuont", "name", "inner", "weight"}, paths)
	assert.True(t, doc.Faulty())
	assert.False(t, doc.Field("ready").Faulty())
}

func TestAReportIsBounded(t *testing.T) {
	_, report := decode("words: ["+strings.Repeat("~,", 5000)+"]\ncount: "+strings.Repeat("é", 5000), Strict)
	faults := report.Errors()
	require.Len(t, faults, maxFaults+1)
	assert.Equal(t, "and more; only 100 are listed", faults[maxFaults].Message)

	_, report = decode(strings.Repeat("--- {flavour: x}\n", maxIgnored+1), Lenient)
	assert.Len(t, report.Warnings(), maxFaults+1)
	require.Len(t, report.Errors(), 1)
	assert.Contains(t, report.Errors()[0].Message, "limit of 100000 unknown fields")

	_, report = decode("count: "+strings.Repeat("é", 5000), Strict)
	assert.LessOrEqual(t, len(report.Errors()[0].Message), maxMessage+len("..."))
}

// doubling defines anchors that each use the previous anchor twice.
func doubling(first, next string, n int) string {
	text := "a0: &a0 " + first + "\n"
	for i := 1; i <= n; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", i, strings.ReplaceAll(next, "*", fmt.Sprint("*a", i-1)))
	}
	return text
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for name, test := range map[string]struct{ text, want string }{
		"aliases":           {doubling("[x]", "[*, *]", 50), "limit of 2000000 values"},
		"merge keys":        {doubling("{x: y}", "{<<: [*, *]}", 25), "limit of 2000000 values"},
		"long text":         {doubling(strings.Repeat("x", 1<<16), "[*, *]", 12), "limit of 64 MiB"},
		"across documents":  {doubling("[x]", "[*, *]", 15) + strings.Repeat("--- *a15\n", 50), "limit of 2000000 values"},
		"depth by aliases":  {doubling("[x]", "[*]", maxDepth), "limit of 64 levels"},
		"depth in JSON":     {nested(maxDepth + 1), "limit of 64 levels"},
		"depth in YAML":     {strings.Repeat("- ", maxDepth) + "x", "limit of 64 levels"},
		"great depth":       {nested(200_000), "limit of 64 levels"},
		"items":             {"[" + strings.Repeat("0,", maxValues) + "0]", "limit of 2000000 values"},
		"lines ended by CR": {strings.Repeat("-\r", maxValues+1), "limit of 2000000 values"},
		"nested items":      {strings.Repeat(strings.Repeat("- ", 50)+"x\n", 100_000), "limit of 2000000 values"},
		"size":              {strings.Repeat("#", events.MaxFileSize+1), "limit of 16 MiB"},
	} {
		var report Report
		assert.Empty(t, Parse([]byte(test.text), &report), name)
		if faults := report.Errors(); assert.Len(t, faults, 1, name) {
			assert.Contains(t, faults[0].Message, test.want, name)
			assert.Positive(t, faults[0].Line, name)
		}
	}
	assert.Len(t, Parse([]byte(nested(maxDepth)), new(Report)), 1, "at the limit")
}
