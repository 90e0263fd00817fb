package manifest_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/input/manifest"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// sample returns the content of a file of another project. Such files are kept outside the repository.
func sample(t *testing.T, name string) string {
	data, err := os.ReadFile(testkit.SharedData(t, name))
	require.NoError(t, err)
	return string(data)
}

// sum adds up numbers that are written as 1+2+3.
func sum(t *testing.T, text string) int {
	total := 0
	for term := range strings.SplitSeq(text, "+") {
		n, err := strconv.Atoi(term)
		require.NoError(t, err)
		total += n
	}
	return total
}

func TestOtherProjectsManifests(t *testing.T) {
	unsupported := map[string]string{
		"scheduler-plugins/job-with-podgroup.yaml": "the kind AppWrapper",
		"scheduler-plugins/lammps_mpijob.yaml":     "use scheduling.x-k8s.io/v1alpha1",
	}
	for line := range strings.Lines(sample(t, "manifests/expected.tsv")) {
		row := strings.Split(line, "\t") // file, kind, gangs, members, minimum, note
		if !strings.Contains(row[0], "/") || len(row) < 5 || strings.HasPrefix(row[0], "armada/") {
			continue
		}
		t.Run(row[0], func(t *testing.T) {
			report := lint(t, "", sample(t, "manifests/"+row[0]))
			unknown := slices.IndexFunc(report.Findings, func(f manifest.Finding) bool { return f.Code == manifest.UnknownKind })
			if cause := unsupported[row[0]]; cause != "" || unknown >= 0 {
				require.True(t, cause != "" && unknown >= 0, report.Findings)
				assert.Contains(t, report.Findings[unknown].Message, cause)
				return
			}
			assert.Equal(t, row[2], strconv.Itoa(len(report.Gangs)), report.Findings)
			for _, g := range report.Gangs {
				size := sum(t, row[3])
				// Where roles start in order, the minimum is that of the first stage.
				assert.Equal(t, fmt.Sprint(size, " of ", strings.NewReplacer("unknown", "0", "order", "1").Replace(row[4])), fmt.Sprint(g.Size, " of ", g.Min))
			}
			failed := slices.ContainsFunc(report.Findings, func(f manifest.Finding) bool { return f.Severity == manifest.Error })
			assert.Equal(t, strings.Contains(row[5], "so invalid"), failed, report.Findings)
		})
	}
}

func TestManifestsInGuides(t *testing.T) {
	manifests := regexp.MustCompile(`(?m)^apiVersion: .*\nkind: .*\n(?:(?:metadata:|spec:| .*)\n)+`)
	for guide, want := range map[string][]string{
		"sunk-gang-scheduling.txt": {"a: Job sunk-gang-job 2/2", "b: LeaderWorkerSet sunk-gang-lws-0 2/2", "b: LeaderWorkerSet sunk-gang-lws-1 2/2"},
		"podgroup-policy.txt": {
			"a: PodGroup ml-training-group 3/3", "a:10 ignored spec.schedulingTimeoutSeconds", "b:19 other-scheduler spec.template.spec.schedulerName",
		},
	} {
		text := strings.ReplaceAll(sample(t, "../seeds/"+guide), "[SCHEDULER-NAME]", "muster")
		assert.Equal(t, want, summarize(lint(t, "", manifests.FindAllString(text, -1)...)), guide)
	}
}
