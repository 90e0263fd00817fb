package jobfile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const everyShortField = `
name: llama
queue: ml
namespace: lab
pool: default
jobSet: sweep
submitter: ann@example.com
labels: {team: ml}
annotations: {a: gang, b: gang}
clientId: once
priorityClass: armada-preemptible
topology: {required: zone, preferred: rack, segment: 3}
onMemberFailure: restart-gang
onPreemption: requeue
maxRestarts: 5
timeLimit: 12h
gracePeriod: 1500ms
roles:
  - {name: driver, endsGang: true}
  - name: worker
    count: 8
    min: 5
    image: train:2
    command: [train]
    env: {A: $(B), B: b, REPLACED: new}
    resources: {cpu: 90, memory: 1Gi, nvidia.com/gpu: 8}
    shm: 64Mi
    nodeSelector: {disk: ssd}
    annotations: {b: role}
    podSpec:
      activeDeadlineSeconds: 5
      nodeSelector: {disk: hdd, arch: arm}
      containers:
        - name: base
          image: train:1
          args: [dropped]
          env: [{name: REPLACED, value: old}, {name: KEPT, value: $(REPLACED)}]
          resources: {limits: {cpu: 1, memory: 1Mi, ephemeral-storage: 1Ki}}
          volumeMounts: [{name: old, mountPath: /dev/shm}]
        - {name: helper, resources: {requests: {cpu: 1}}}
`

func TestEveryShortField(t *testing.T) {
	piece := accept(t, "", everyShortField)[0]
	assert.Equal(t, model.Spec{
		Queue: "ml", Name: "llama", JobSet: "sweep", Pool: "default", Labels: map[string]string{"team": "ml"}, Size: 9,
		Submitter: "ann@example.com",
		Class:     model.PriorityClass{Name: "armada-preemptible", Value: 1000, Preemptible: true}, Preempts: model.PreemptOnlyPreemptible,
		Topology:        model.Topology{Required: "zone", Preferred: "rack", Segment: 3},
		OnMemberFailure: model.RestartGang, OnPreemption: model.Requeue, MaxRestarts: 5,
		AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute,
	}, piece.Spec)
	assert.Equal(t, []string{"once"}, piece.ClientIDs)
	require.Len(t, piece.Roles, 2)
	assert.True(t, piece.Roles[0].EndsGang)

	worker := piece.Roles[1]
	assert.JSONEq(t, `{
		"namespace": "lab", "labels": {"team": "ml"}, "annotations": {"a": "gang", "b": "role"},
		"spec": {
			"terminationGracePeriodSeconds": 2,
			"nodeSelector": {"arch": "arm", "disk": "ssd"},
			"volumes": [{"name": "muster-shm", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}}],
			"containers": [{
				"name": "base", "image": "train:2", "command": ["train"],
				"env": [
					{"name": "REPLACED", "value": "new"}, {"name": "KEPT", "value": "$(REPLACED)"},
					{"name": "B", "value": "b"}, {"name": "A", "value": "$(B)"}
				],
				"resources": {
					"requests": {"cpu": "90", "memory": "1Gi", "nvidia.com/gpu": "8"},
					"limits": {"ephemeral-storage": "1Ki", "memory": "1Gi", "nvidia.com/gpu": "8"}
				},
				"volumeMounts": [{"name": "muster-shm", "mountPath": "/dev/shm"}]
			}, {"name": "helper", "resources": {"requests": {"cpu": "1"}}}]
		}
	}`, string(worker.Template))
	worker.Template = nil
	assert.Equal(t, model.Role{Name: "worker", Count: 8, Min: 5, TimeLimit: 12 * time.Hour, JobSet: "sweep", Namespace: "lab", Labels: map[string]string{"team": "ml"}, Needs: model.Needs{
		Requests:     model.Resources{"cpu": 91_000, "memory": 1 << 30, "nvidia.com/gpu": 8, "ephemeral-storage": 1024},
		NodeSelector: map[string]string{"arch": "arm", "disk": "ssd"},
	}}, worker)
}

func TestShortDefaults(t *testing.T) {
	piece := accept(t, "", "roles: [{}]")[0]
	assert.Empty(t, piece.Spec.Name)
	assert.False(t, piece.Spec.MultiPiece)
	assert.Equal(t, model.FailGang, piece.Spec.OnMemberFailure)
	assert.Equal(t, model.Fail, piece.Spec.OnPreemption)
	assert.Equal(t, []any{"worker", 1, 1}, []any{piece.Roles[0].Name, piece.Roles[0].Count, piece.Roles[0].Min})

	piece = accept(t, "", "onMemberFailure: restart-gang\ngracePeriod: 0s\nroles: [{count: 4, podSpec: {activeDeadlineSeconds: 5}}]")[0]
	assert.Equal(t, 3, piece.Spec.MaxRestarts)
	assert.Equal(t, 4, piece.Roles[0].Min)
	assert.Equal(t, 5*time.Second, piece.Roles[0].TimeLimit)
	assert.Equal(t, new(int64(0)), template(t, piece.Roles[0]).Spec.TerminationGracePeriodSeconds)
}

func TestShortRules(t *testing.T) {
	top := func(fields string) string { return "roles: [{count: 4}]\n" + fields }
	role := func(fields string) string { return "roles:\n- {" + fields + "}" }
	checkRejections(t, "maxGangSize: 5", map[string]rejection{
		"unknown field":   rejected(top("flavour: x"), "2: flavour: unknown field; the fields here are"),
		"wrong case":      rejected(top("timelimit: 1h"), `2: timelimit: unknown field; did you mean "timeLimit"?`),
		"days":            rejected(top("timeLimit: 2d"), `2: timeLimit: "2d" is not a duration`),
		"endless grace":   rejected(top("gracePeriod: 2562047h47m16.8s"), "2: gracePeriod: the duration"),
		"policy":          rejected(top("onMemberFailure: restart"), `2: onMemberFailure: "restart" is not one of`),
		"restarts":        rejected(top("maxRestarts: -1"), "2: maxRestarts: expected a whole number, 0 or more"),
		"control":         rejected(top(`name: "a\nb"`), `2: name: "a\nb" has a control character`),
		"topology text":   rejected(top("topology: rack"), "2: topology: expected a map"),
		"topology label":  rejected(top("topology: {required: a b}"), `2: topology.required: "a b" is not a valid name`),
		"lone segment":    rejected(top("topology: {segment: 2}"), "2: topology.segment: a segment needs"),
		"uneven segments": rejected(top("topology: {required: rack, segment: 3}"), "2: topology.segment: 4 members cannot be split"),
		"requird":         rejected(top("topology: {requird: rack, segment: 2}"), "2: topology.requird: unknown field"),
		"annotation":      rejected(top("annotations: {muster.dev/pool: default}"), `2: annotations["muster.dev/pool"]: the short form has a field`),
		"too large":       rejected(role("count: 6"), "1: roles: gang cardinality too large"),
		"no count":        rejected(role("count: 0, min: 2"), "2: roles[0].count: expected a whole number, 1 or more"),
		"huge count":      rejected(role("count: 99999999999"), "2: roles[0].count: expected a whole number that fits"),
		"count in words":  rejected(role("count: four")+"\ntopology: {required: a, segment: 2}", "2: roles[0].count: expected a whole number"),
		"min above count": rejected(role("name: a b, count: 2, min: 3"), "2: roles[0].min: min is 3", `2: roles[0].name: "a b" is not a valid role name`),
		"only extras":     rejected(role("min: 0"), "1: roles: every member is an extra"),
		"extra ends gang": rejected(role("min: 0, endsGang: true"), "2: roles[0].min: a role that ends the gang"),
		"same name":       rejected("roles:\n- {}\n- {}", `3: roles[1].name: there is already a role "worker"`),
		"command as text": rejected(role("command: echo hi"), "2: roles[0].command: expected a list"),
		"negative":        rejected(role("resources: {memory: -1Gi}"), "2: roles[0].resources.memory: the quantity -1Gi is negative"),
		"decimal comma":   rejected(role("resources: {cpu: 0,5}"), "2: roles[0].resources.5: this has no value"),
		"requests":        rejected(role("resources: {requests: {cpu: 1}}"), "2: roles[0].resources.requests: expected a single value"),
		"class in a Pod":  rejected(role("podSpec: {priorityClassName: armada-preemptible}"), "2: roles[0].podSpec.priorityClassName: the whole gang"),
		"Pod field":       rejected(role("podSpec: {flavour: x}"), "2: roles[0].podSpec.flavour: unknown field"),
	})
}
