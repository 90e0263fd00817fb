package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const jobSet = "jobset.x-k8s.io/v1alpha2 JobSet"

// lintCase is some files, and their summary as one line.
type lintCase struct {
	files []string
	want  string
}

func expect(want string, files ...string) lintCase { return lintCase{files: files, want: want} }

func runCases(t *testing.T, cases map[string]lintCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			report := lint(t, "", c.files...)
			assert.Equal(t, c.want, strings.Join(summarize(report), ", "), report.Findings)
		})
	}
}

// withMetadata adds fields to the metadata of a manifest that object returned.
func withMetadata(manifest, fields string) string {
	return strings.Replace(manifest, "{name: x}", "{name: x, "+fields+"}", 1)
}
