package workload_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// Every object that the function object makes is named ml/train, and has the UID "uid".
var (
	jobKey      = workload.Key{APIVersion: "batch/v1", Kind: "Job", Namespace: "ml", Name: "train"}
	leaderKey   = workload.Key{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Namespace: "ml", Name: "train-0"}
	podGroupKey = workload.Key{APIVersion: "scheduling.x-k8s.io/v1alpha1", Kind: "PodGroup", Namespace: "ml", Name: "train"}
	volcanoKey  = workload.Key{APIVersion: "scheduling.volcano.sh/v1beta1", Kind: "PodGroup", Namespace: "ml", Name: "train"}
	podKey      = workload.Key{APIVersion: "v1", Kind: "Pod", Namespace: "ml", Name: "a"}
)

// fakeObjects implements workload.Objects.
type fakeObjects struct {
	objects []*unstructured.Unstructured
	pods    []*corev1.Pod
}

func (c fakeObjects) Object(key workload.Key) *unstructured.Unstructured {
	if i := slices.IndexFunc(c.objects, func(o *unstructured.Unstructured) bool { return o != nil && workload.KeyOfObject(o) == key }); i >= 0 {
		return c.objects[i]
	}
	return nil
}

func (c fakeObjects) Children(key workload.Key) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *unstructured.Unstructured) bool { return o == nil || workload.Parent(o) != key })
}

func (c fakeObjects) Pod(_, name string) *corev1.Pod {
	if i := slices.IndexFunc(c.pods, func(p *corev1.Pod) bool { return p.Name == name }); i >= 0 {
		return c.pods[i]
	}
	return nil
}

// Node returns a node whose zone label is its name.
func (fakeObjects) Node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"zone": name}}}
}

func (c fakeObjects) Pods(key workload.Key) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *corev1.Pod) bool { return workload.KeyNamedBy(p) != key && workload.KeyBehindGroup(p) != key })
}

func (fakeObjects) BoundFor(p *corev1.Pod) string {
	if p.Annotations["muster.dev/installation"] != "here" {
		return ""
	}
	return cmp.Or(p.Annotations["muster.dev/workload-uid"], "uid")
}

func (fakeObjects) ReadClaims(pods []*corev1.Pod, roles []model.Role) {
	for i, p := range pods {
		roles[i].Needs.Awaited = p.Annotations["awaited"]
	}
}

// object returns an object with the fields of a YAML flow map, or nil if there are no fields.
func object(t testing.TB, key workload.Key, fields string) *unstructured.Unstructured {
	if fields == "" {
		return nil
	}
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("\n{"+fields+"}"), &o.Object))
	o.SetAPIVersion(key.APIVersion)
	o.SetKind(key.Kind)
	o.SetNamespace("ml")
	o.SetName("train")
	o.SetUID("uid")
	return o
}

func newReader(t testing.TB, settings string, o *unstructured.Unstructured, pods ...*corev1.Pod) workload.Reader {
	c, err := config.Parse("", []byte(settings))
	require.NoError(t, err)
	return workload.Reader{
		Config:  c,
		Cluster: config.Cluster{Name: "east", Pool: "default", Kubernetes: &config.Kubernetes{Namespaces: []string{"ml"}}},
		Objects: fakeObjects{objects: []*unstructured.Unstructured{o}, pods: pods},
	}
}

type podOption = func(*corev1.Pod)

func pod(name string, options ...podOption) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{SchedulerName: "muster", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{}}},
	}
	for _, option := range options {
		option(p)
	}
	return p
}

func label(key, value string) podOption { return func(p *corev1.Pod) { p.Labels[key] = value } }

func annotation(key, value string) podOption {
	return func(p *corev1.Pod) { p.Annotations[key] = value }
}

func index(i int) podOption { return label(workload.CompletionIndexLabel, strconv.Itoa(i)) }

func task(name string) podOption { return annotation("volcano.sh/task-spec", name) }

func uid(id types.UID) podOption { return func(p *corev1.Pod) { p.UID = id } }

func createdAt(second int64) podOption {
	return func(p *corev1.Pod) { p.CreationTimestamp = metav1.Unix(second, 0) }
}

func ofJobWithUID(id types.UID) podOption {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: id, Controller: new(true)}}
	}
}

func boundInPhase(phase corev1.PodPhase) podOption {
	return func(p *corev1.Pod) {
		p.Spec.NodeName = "node"
		p.Status.Phase = phase
		p.Annotations["muster.dev/installation"] = "here"
	}
}

func cpu(amount string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(amount)}
	}
}

func class(name string, value int32) podOption {
	return func(p *corev1.Pod) { p.Spec.PriorityClassName, p.Spec.Priority = name, &value }
}

func deleted(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Unix(1, 0)) }

func otherScheduler(p *corev1.Pod) { p.Spec.SchedulerName = "default-scheduler" }

func gated(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }

var (
	running, succeeded, failed = boundInPhase(corev1.PodRunning), boundInPhase(corev1.PodSucceeded), boundInPhase(corev1.PodFailed)

	ofJob      = ofJobWithUID("uid")
	inPodGroup = label("scheduling.x-k8s.io/pod-group", "train")
	inVolcano  = annotation("scheduling.k8s.io/group-name", "train")
)

func groupMember(i int, options ...podOption) *corev1.Pod {
	name := strings.TrimSuffix(fmt.Sprintf("train-0-%d", i), "-0")
	return pod(name, append([]podOption{label(workload.SetNameLabel, "train"), label(workload.GroupIndexLabel, "0"), label(workload.WorkerIndexLabel, strconv.Itoa(i))}, options...)...)
}

func pods(list ...*corev1.Pod) []*corev1.Pod { return list }

// summarize puts a reading on one line. A waiting Pod that the roster does not list is in brackets.
func summarize(r workload.Reading) string {
	text := fmt.Sprintf("min %d", r.Roster.Min)
	if r.Roster.Done > 0 {
		text += fmt.Sprintf(" done %d", r.Roster.Done)
	}
	for _, p := range r.Roster.Pods {
		text += " " + p.Name
	}
	for _, p := range r.Waiting[len(r.Roster.Pods):] {
		text += " (" + p.Name + ")"
	}
	for _, more := range []string{string(r.Roster.Phase), r.Roster.Cause, r.Roster.Remark, r.Roster.Obstacle} {
		if more != "" {
			text += " | " + more
		}
	}
	return text
}

type readCase struct {
	name, object string
	pods         []*corev1.Pod
	// uid, if set, makes the case read an earlier workload of the same name.
	uid string
	// want is the summary of the reading. If it ends in "...", it is only the start of the summary.
	want string
}

func runReadCases(t *testing.T, key workload.Key, cases []readCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r := newReader(t, "", object(t, key, c.object), c.pods...)
			w := r.Identify(key)
			if c.uid != "" {
				w.UID = c.uid
			}
			read := r.Read(w)
			got := summarize(read)
			if start, cut := strings.CutSuffix(c.want, "..."); cut && len(got) > len(start) {
				got = got[:len(start)] + "..."
			}
			assert.Equal(t, c.want, got)

			slices.Reverse(c.pods)
			assert.Equal(t, read, r.Read(w), "a cache lists Pods in any order")
		})
	}
}
