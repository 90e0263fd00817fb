package jobfile

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func rules(t testing.TB, text string) *config.Rules {
	t.Helper()
	c, err := config.Parse("config", []byte(text))
	require.NoError(t, err)
	return &c.Rules
}

// accept reads a file that must have no faults, under a configuration.
func accept(t *testing.T, settings, text string) []model.Piece {
	t.Helper()
	file := Read([]byte(text), "", rules(t, settings))
	require.Empty(t, file.Errors)
	return file.Pieces
}

// rejection is a file and the beginning of each of its faults, starting at the line number. The file may have no other faults.
type rejection struct {
	text string
	want []string
}

func rejected(text string, want ...string) rejection { return rejection{text, want} }

func checkRejections(t *testing.T, settings string, tests map[string]rejection) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			file := Read([]byte(test.text), "", rules(t, settings))
			var got []string
			for i, fault := range file.Errors {
				got = append(got, yamldoc.Describe("", fault)[1:])
				if i < len(test.want) && strings.HasPrefix(got[i], test.want[i]) {
					got[i] = test.want[i]
				}
			}
			assert.Equal(t, test.want, got)
			assert.Empty(t, file.Pieces)
		})
	}
}

func template(t *testing.T, role model.Role) (template model.Template) {
	t.Helper()
	require.NoError(t, json.Unmarshal(role.Template, &template))
	return template
}

// numbered joins n copies of text, with # replaced by the copy's number.
func numbered(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

func TestNotAJobFile(t *testing.T) {
	checkRejections(t, "", map[string]rejection{
		"empty":       rejected("# soon\n---\n", "1: the file has no jobs"),
		"not YAML":    rejected("name: a\nroles: [{}]\n}{", "3: not valid YAML or JSON"),
		"prose":       rejected("please run my job", "1: not a job file: expected a map"),
		"another map": rejected("services: {}", "1: not a job file: it has neither"),
		"a manifest":  rejected("apiVersion: v1\nkind: Pod", "1: not a job file: this is a Kubernetes manifest"),
		"both forms":  rejected("jobs: []\nroles: []", "2: roles: a document has either"),
		"no jobs":     rejected("queue: a\njobs: []", "2: jobs: the file has no jobs"),
		"no roles":    rejected("name: a", "1: roles: the file has no roles"),
		"job":         rejected("jobSetId: a\njob: []", `2: job: unknown field; did you mean "jobs"?`),
		"role":        rejected("name: a\nrole: []", `2: role: unknown field; did you mean "roles"?`),
		"bad queue":   rejected("roles: [{}]\nqueue: a.>", `2: queue: "a.>" is not a valid queue name`),
		"two queues":  rejected("queue: a\nroles: [{}]\n---\nqueue: b\nroles: [{}]", "4: queue: the file names the queue b"),
		"a bomb":      rejected("roles: &r [*r]", "1: the alias *r is inside its own anchor"),
	})
}

func TestQueue(t *testing.T) {
	for _, test := range []struct{ named, subject, want string }{{"", "", "default"}, {"", "b", "b"}, {"a", "", "a"}, {"a", "a", "a"}} {
		text := []byte("roles: [{}]\nqueue: " + test.named)
		file := Read(text, test.subject, rules(t, ""))
		require.Empty(t, file.Errors)
		assert.Equal(t, test.want, file.Pieces[0].Spec.Queue)
		assert.Equal(t, test.named, Queue(text))
	}
	file := Read([]byte("roles: [{}]\nqueue: a"), "b", rules(t, ""))
	require.Len(t, file.Errors, 1)
	assert.Contains(t, file.Errors[0].Message, "names the queue a, but was submitted to b")
}

func TestWhatAQueueMayUse(t *testing.T) {
	const settings = `
pools: [{name: gpu}, {name: cpu}]
priorityClasses: [{name: low, value: 1}]
queues: [{name: open}, {name: ml, namespaces: [ml, lab], pools: [gpu, cpu], priorityClasses: [armada-default]}]`
	for text, want := range map[string][3]string{
		"queue: open":                          {"default", "default", "armada-default"},
		"queue: open\npriorityClass: low":      {"default", "default", "low"},
		"queue: ml":                            {"ml", "gpu", "armada-default"},
		"queue: ml\nnamespace: lab\npool: cpu": {"lab", "cpu", "armada-default"},
	} {
		piece := accept(t, settings, "roles: [{}]\n"+text)[0]
		assert.Equal(t, want, [3]string{template(t, piece.Roles[0]).Namespace, piece.Spec.Pool, piece.Spec.Class.Name}, text)
	}
	checkRejections(t, settings, map[string]rejection{
		"no queue": rejected("roles: [{}]", "1: queue: there is no queue default"),
		"unknown": rejected("queue: open\nroles: [{}]\nnamespace: ML\npool: x\npriorityClass: x",
			`3: namespace: "ML" is not a valid namespace`, `4: pool: there is no pool "x"`, `5: priorityClass: there is no priority class "x"; use one of low,`),
		"forbidden": rejected("queue: ml\nroles: [{}]\nnamespace: default\npool: default\npriorityClass: low",
			"3: namespace: queue ml may not use the namespace", "4: pool: queue ml may not use the pool", "5: priorityClass: queue ml may not use the priority class"),
		"forbidden, Armada": rejected("queue: ml\njobs:\n- namespace: x\n  annotations: {muster.dev/pool: default}\n  podSpec: {priorityClassName: low, containers: [{}]}",
			"3: jobs[0].namespace: queue ml may not", `4: jobs[0].annotations["muster.dev/pool"]: queue ml may not`, "5: jobs[0].podSpec.priorityClassName: queue ml may not"),
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `queue: "7"
jobs:
- annotations: {armadaproject.io/gangId: "1.10", armadaproject.io/gangCardinality: "2"}
  podSpec:
    containers:
    - resources: {requests: {cpu: "0.5"}}
      args:
      - |
        ls /é
        echo 😀
`
	const escaped = "{\n\t\"queue\": 7,\n\t\"jobs\": [{\n" + `"annotations": {"armadaproject.io\/gangId": 1.10, "armadaproject.io\/gangCardinality": 2},
		"podSpec": {"containers": [{"resources": {"requests": {"cpu": 0.5}}, "args": ["ls \/\u00e9\necho \ud83d\ude00\n"]}]}}]}`
	utf16 := func(order unicode.Endianness, text string) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return text
	}
	want := accept(t, "", clean)[0]
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian, clean),
		"UTF-16BE":         utf16(unicode.BigEndian, clean),
		"comments":         "# a gang\n\n" + strings.Replace(clean, "jobs:", "jobs:  # one so far", 1),
		"unquoted numbers": strings.ReplaceAll(clean, `"`, ""),
		"other case":       strings.NewReplacer("queue", "Queue", "podSpec", "podspec", "annotations", "Annotations").Replace(clean),
		"empty documents":  "---\n---\n" + clean + "...\n---\n",
		"anchors": `x-gang: &gang {armadaproject.io/gangId: "1.10", armadaproject.io/gangCardinality: "9"}` + "\n" +
			strings.Replace(clean, `armadaproject.io/gangId: "1.10"`, "<<: *gang", 1),
		"JSON":           escaped,
		"JSON with BOM":  "\ufeff" + escaped,
		"JSON in UTF-16": utf16(unicode.LittleEndian, escaped),
	} {
		t.Run(name, func(t *testing.T) {
			pieces := accept(t, "", text)
			require.Len(t, pieces, 1)
			assert.Equal(t, want.Spec, pieces[0].Spec)
			assert.Equal(t, want.Roles, pieces[0].Roles)
		})
	}
}

func TestSeveralDocuments(t *testing.T) {
	half := jobs(inGang("g", 2, ""))
	pieces := accept(t, "", half+"---\nqueue: ml\nroles: [{}]\n---\n"+half)
	require.Len(t, pieces, 2)
	assert.Equal(t, 2, model.CountMembers(pieces[0].Roles))
	assert.Equal(t, "ml", pieces[0].Spec.Queue)
	assert.Equal(t, 4, pieces[1].Line)
}

func TestLimits(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n) }
	checkRejections(t, "", map[string]rejection{
		"gangs":         rejected("jobs:\n- &j {podSpec: {containers: [{}]}}\n"+strings.Repeat("- *j\n", maxGangs), "1: the file has more than the limit of 10000 gangs"),
		"names":         rejected(numbered(1300, "---\n{roles: [{}], name: #"+long(240)+"}\n"), "1: the names of the file's gangs pass the limit"),
		"name":          rejected("roles: [{}]\nname: "+long(254), "2: name: this is 254 bytes long"),
		"job set":       rejected("jobSetId: "+long(1024)+"\n"+jobs("", ""), "1: jobSetId: this is 1024 bytes long"),
		"clientId":      rejected(jobs("clientId: "+long(101)), "2: jobs[0].clientId: this is 101 bytes long"),
		"labels":        rejected("roles: [{}]\nlabels: {"+numbered(101, "a#: b,")+"}", "2: labels: there are 101 labels"),
		"annotations":   rejected("roles: [{}]\nannotations: {"+numbered(1001, "a#: b,")+"}", "2: annotations: there are 1001 annotations"),
		"roles":         rejected("roles: ["+strings.Repeat("{},", model.MaxSize+1)+"]", "1: roles: there are 100001 roles"),
		"template":      rejected("roles: [{image: "+long(maxTemplateBytes)+"}]", "1: roles[0]: this member's description is larger"),
		"containers":    rejected("roles: [{podSpec: {initContainers: ["+numbered(101, "{},")+"]}}]", "1: roles[0].podSpec.initContainers: there are 101 containers"),
		"copies":        rejected("annotations: {a: "+long(1<<19)+"}\nroles: ["+numbered(50_000, "{name: r#},")+"]", "2: roles: the labels and annotations, copied"),
		"labels, twice": rejected("labels: {"+numbered(100, "a#: "+long(63)+",")+"}\nroles: ["+numbered(2000, "{name: r#},")+"]", "2: roles["),
		"terms": rejected("labels: {a: "+long(63)+"}\nroles:\n- &r {podSpec: {affinity: {podAffinity: {"+requiredTerms+": [&t {topologyKey: a, labelSelector: {}, matchLabelKeys: [a]}"+
			strings.Repeat(", *t", 999)+"]}}}}\n"+numbered(120, "- {<<: *r, name: r#}\n"), "3: roles["),
		"requests": rejected("roles: [{podSpec: {containers: ["+numbered(9, "{resources: {requests: {cpu: 1Pi}}},")+"]}}]",
			"1: roles[0]: this member's requests for cpu add up"),
	})
}

// The samples are other projects' files, so they are kept outside the repository.
func TestArmadasOwnFiles(t *testing.T) {
	tablePath := testkit.SharedData(t, "manifests/expected.tsv")
	dir := filepath.Dir(tablePath)
	table, err := os.ReadFile(tablePath)
	require.NoError(t, err)
	require.Contains(t, string(table), "\narmada/")
	for line := range strings.Lines(string(table)) {
		row := strings.Split(line, "\t") // file, kind, gangs, members, minimum, note
		if !strings.HasPrefix(row[0], "armada/") {
			continue
		}
		t.Run(row[0], func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(dir, row[0]))
			require.NoError(t, err)
			file, got := Read(data, "", rules(t, "")), "reject - -"
			if len(file.Errors) == 0 {
				// Armada's form has no extras, so a gang's minimum is its size.
				first := file.Pieces[0]
				got = fmt.Sprint(len(file.Pieces), model.CountMembers(first.Roles), first.Spec.Size)
			}
			assert.Equal(t, strings.Join(row[2:5], " "), got, file.Errors)
		})
	}
}

// BenchmarkRead has a large ordinary file, and the shapes most likely to be slow.
func BenchmarkRead(b *testing.B) {
	for name, text := range map[string]string{
		"10000 distinct members": "jobs:\n" + numbered(10_000, `
  - clientId: member-#
    annotations:
      armadaproject.io/gangId: large
      armadaproject.io/gangCardinality: "10000"
    podSpec:
      containers:
        - name: worker
          image: train:1
          command: [train, --shard, "#"]
          resources:
            requests: {cpu: 1, memory: 1Gi}
            limits: {cpu: 1, memory: 1Gi}`),
		"annotations":    "jobs:\n- &j {podSpec: {containers: [{}]}, annotations: {" + numbered(1000, "example.com/annotation-#: b,") + "}}\n" + strings.Repeat("- *j\n", 900),
		"unknown fields": "jobs: [{podSpec: {" + numbered(900_000, "unknown#: b,") + "}}]",
		"variables":      "roles: [{env: {" + numbered(400_000, "A#: $(A#1),") + "}}]",
		"empty roles":    "roles: [" + strings.Repeat("{},", 900_000) + "]",
		"roles":          "roles: [" + numbered(100_000, "{name: r#},") + "]",
		"empty volumes":  "roles: [{podSpec: {volumes: [" + strings.Repeat("{},", 900_000) + "]}}]",
		"bad affinity": "roles: [{podSpec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
			numbered(100_000, "{operator: x#},") + "]}]}}}}}]",
	} {
		b.Run(name, func(b *testing.B) {
			data, settings := []byte(text), rules(b, "")
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				Read(data, "", settings)
			}
		})
	}
}
