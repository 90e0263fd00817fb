package model

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func podWith(t *testing.T, spec string) *corev1.Pod {
	pod := new(corev1.Pod)
	require.NoError(t, yaml.UnmarshalStrict([]byte("metadata: {namespace: ml, labels: {app: a}}\nspec: {"+spec+"}"), pod))
	return pod
}

func TestPinnedCPUs(t *testing.T) {
	limits := func(cpu string) string { return "resources: {limits: {cpu: " + cpu + ", memory: 8Gi}}" }
	both := func(cpu, memory string) string {
		return "containers: [{resources: {requests: {cpu: " + cpu + ", memory: 8Gi}, limits: {cpu: 4, memory: " + memory + "}}}]"
	}
	four := both("4", "8Gi")
	for name, test := range map[string]struct {
		spec string
		want int64
	}{
		"Guaranteed":                 {four, 4},
		"written differently":        {both("4000m", "8192Mi"), 4},
		"more memory allowed":        {both("4", "10Gi"), 0},
		"more CPU allowed":           {both("3", "8Gi"), 0},
		"a request of zero":          {both("0", "8Gi"), 0},
		"limits alone":               {"containers: [{" + limits("2") + "}]", 2},
		"no memory":                  {"containers: [{resources: {limits: {cpu: 2}}}]", 0},
		"a fraction":                 {"containers: [{" + limits("3.5") + "}]", 0},
		"fractions that add up":      {"containers: [{" + limits("500m") + "}, {" + limits("500m") + "}]", 0},
		"one whole among fractions":  {"containers: [{" + limits("500m") + "}, {" + limits("1") + "}]", 1},
		"a Burstable init container": {four + ", initContainers: [{}]", 0},
		"an init container's cores":  {four + ", initContainers: [{" + limits("2") + "}]", 4},
		"a sidecar's cores":          {four + ", initContainers: [{restartPolicy: Always, " + limits("2") + "}]", 6},
		"Pod-level resources":        {four + ", " + limits("4"), 0},
		"empty Pod-level resources":  {four + ", resources: {}", 4},
	} {
		assert.Equal(t, test.want, PinnedCPUs(&podWith(t, test.spec).Spec), name)
	}
}

func TestBeyondSlurm(t *testing.T) {
	term := func(sort, app, rest string) string {
		return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: %s}}, %s}]}}", sort, app, rest)
	}
	const host, port = "topologyKey: kubernetes.io/hostname", "containers: [{ports: [{hostPort: 80}]}]"
	for _, test := range []struct{ spec, exclusive, want string }{
		{term("podAffinity", "a", host), "none", "required Pod affinity"},
		{term("podAntiAffinity", "a", host), "", ""},
		{term("podAntiAffinity", "b", host), "", "Pods outside the gang"},
		{term("podAntiAffinity", "a", host+", namespaces: [other]"), "", "Pods outside the gang"},
		{term("podAntiAffinity", "b", host), "none", ""},
		{term("podAntiAffinity", "a", "topologyKey: rack"), "none", "anti-affinity on rack"},
		{port, "user", "host port"},
		{port, "none", ""},
	} {
		pod := podWith(t, test.spec)
		needs := NeedsOf(pod)
		got := needs.UnsupportedOnSlurm(&Placeholder{Exclusive: test.exclusive}, pod)
		assert.Contains(t, got, test.want, test)
		assert.Equal(t, test.want == "", got == "", test)
	}
}

func TestPiecesAgreeOnEveryFieldOfAPlaceholder(t *testing.T) {
	spec := Spec{Name: "g", Placeholder: &Placeholder{}}
	require.NoError(t, spec.CheckAgrees(Spec{Placeholder: &Placeholder{}}))
	require.Error(t, spec.CheckAgrees(Spec{}))
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Placeholder]()) {
		other := new(Placeholder)
		switch value := reflect.ValueOf(other).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.String:
			value.SetString("7")
		case reflect.Pointer:
			value.Set(reflect.ValueOf(new(int64(7))))
		default:
			value.SetInt(7)
		}
		assert.ErrorContains(t, spec.CheckAgrees(Spec{Placeholder: other}), "but got 7", field.Name)
	}
}
