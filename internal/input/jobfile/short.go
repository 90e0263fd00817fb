package jobfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type shortFile struct {
	Name            string            `json:"name"`
	Queue           string            `json:"queue"`
	Namespace       string            `json:"namespace"`
	Pool            string            `json:"pool"`
	JobSet          string            `json:"jobSet"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	ClientID        string            `json:"clientId"`
	PriorityClass   string            `json:"priorityClass"`
	Topology        model.Topology    `json:"topology"`
	OnMemberFailure string            `json:"onMemberFailure"`
	OnPreemption    string            `json:"onPreemption"`
	MaxRestarts     int               `json:"maxRestarts"`
	TimeLimit       time.Duration     `json:"timeLimit"`
	GracePeriod     *time.Duration    `json:"gracePeriod"`
	Roles           []shortRole       `json:"roles"`
}

type shortRole struct {
	Name         string              `json:"name"`
	Count        *int32              `json:"count"`
	Min          *int32              `json:"min"`
	EndsGang     bool                `json:"endsGang"`
	Image        string              `json:"image"`
	Command      []string            `json:"command"`
	Env          map[string]string   `json:"env"`
	Resources    corev1.ResourceList `json:"resources"`
	Shm          *resource.Quantity  `json:"shm"`
	NodeSelector map[string]string   `json:"nodeSelector"`
	Annotations  map[string]string   `json:"annotations"`
	PodSpec      corev1.PodSpec      `json:"podSpec"`
}

func (r *reader) short(doc *yamldoc.Value) {
	var file shortFile
	doc.Decode(&file, yamldoc.Strict)
	checkLabels(doc.Field("labels"), file.Labels)
	checkShortAnnotations(doc.Field("annotations"), file.Annotations)
	if len(file.Roles) == 0 {
		doc.Field("roles").Errorf("the file has no roles; list at least one")
	} else if len(file.Roles) > model.MaxSize {
		doc.Field("roles").Errorf("there are %d roles, and no gang may have more than %d members", len(file.Roles), model.MaxSize)
		return
	}

	shared, _ := json.Marshal([]map[string]string{file.Labels, file.Annotations}) // strings always encode
	r.countCopies(doc.Field("roles"), len(shared)*len(file.Roles))

	pool := r.pool(doc.Field("pool"))
	checkSunkKeys(doc.Field("annotations"), file.Annotations, pool)
	common := member{pool: pool, size: file.size(doc.Field("roles")), timeLimit: file.TimeLimit, grace: doc.Field("gracePeriod"), shared: doc.Field("annotations")}

	var roles []model.Role
	var placeholder *model.Placeholder
	var first string // the role that it is from
	counted := common.size > 0
	needed, names, namespace := 0, map[string]bool{}, r.namespace(doc.Field("namespace"))
	for i := range file.Roles {
		at := doc.Field("roles").Index(i)
		if r.hopeless() {
			return
		} else if !at.IsMap() {
			continue
		}
		role, asked := r.shortRole(at, &file, &file.Roles[i], namespace, common)
		if placeholder == nil && !at.Faulty() {
			placeholder, first = asked, "role "+role.Name
		} else if asked != nil && !at.Faulty() {
			if why := Mismatch(asked, placeholder, first); why != "" {
				at.Errorf("%s", why)
			}
		}
		r.keep(at.Field("podSpec"), role)
		counted = counted && !at.Field("min").Faulty()
		if names[role.Name] {
			at.Field("name").Errorf("there is already a role %q; give each its own name", role.Name)
		}
		roles, needed, names[role.Name] = append(roles, role), needed+role.Min, true
	}
	size := common.size
	if !counted {
		size = 0 // which no check of the size objects to
	} else if needed == 0 && len(roles) > 0 {
		doc.Field("roles").Errorf("every member is an extra; give some role a min of 1 or more")
	}

	field := doc.Field
	spec := r.spec(settings{
		name: field("name"), jobSet: field("jobSet"), size: field("roles"), pool: field("pool"), class: field("priorityClass"),
		required: field("topology", "required"), preferred: field("topology", "preferred"), segment: field("topology", "segment"),
		onFailure: field("onMemberFailure"), onPreemption: field("onPreemption"), restartLimit: field("maxRestarts"),
	}, size, model.FailGang)
	spec.Labels, spec.Placeholder = file.Labels, placeholder
	for i := 0; i < len(file.Roles) && spec.Preempts != model.PreemptNone; i++ {
		spec.Preempts = reach(spec.Class, &file.Roles[i].PodSpec)
	}
	checkSegments(field("topology", "segment"), spec.Topology.Segment, roles)
	i := r.addPiece(doc, "Muster", spec)
	r.pieces[i].Roles = roles
	if id := r.claim(field("clientId")); id != "" {
		r.pieces[i].ClientIDs = []string{id}
	}
}

// size is 0 if a count is in doubt.
func (f *shortFile) size(roles *yamldoc.Value) (size int) {
	for i := range f.Roles {
		at := roles.Index(i).Field("count")
		size += number(at, 1, 1)
		if at.Faulty() || !roles.Index(i).IsMap() {
			return 0
		}
	}
	return size
}

// shortRole completes m, which has what the roles share.
func (r *reader) shortRole(at *yamldoc.Value, f *shortFile, short *shortRole, namespace string, m member) (model.Role, *model.Placeholder) {
	m.pod, m.requests, m.annotations = at.Field("podSpec"), at.Field("resources"), at.Field("annotations")
	if f.GracePeriod == nil {
		m.grace = m.pod.Field("terminationGracePeriodSeconds")
	}
	checkSunkKeys(m.annotations, short.Annotations, m.pool)
	checkShortAnnotations(at.Field("annotations"), short.Annotations)
	checkResources(at.Field("resources"), short.Resources)
	checkLabels(at.Field("nodeSelector"), short.NodeSelector)
	for name := range short.Env {
		checkVariable(at.Field("env", name), name)
	}
	checkContainers(at.Field("podSpec", "containers"), short.PodSpec.Containers)
	checkPodFields(at.Field("podSpec"), &short.PodSpec)
	if class := at.Field("podSpec", "priorityClassName"); class.Present() && class.Text() != f.PriorityClass {
		class.Errorf("the whole gang has one priority class; set priorityClass at the top instead")
	}

	role, placeholder := r.submit(at, m, model.Template{
		Namespace: namespace, Labels: f.Labels, Annotations: merged(f.Annotations, short.Annotations), Spec: f.pod(short),
	})
	role.Name, role.EndsGang, role.JobSet = cmp.Or(short.Name, "worker"), short.EndsGang, f.JobSet
	role.Count = number(at.Field("count"), 1, 1)
	role.Min = number(at.Field("min"), 0, role.Count)
	if !events.ValidName(role.Name) {
		at.Field("name").Errorf("%q is not a valid role name; %s", role.Name, events.NameRule)
	}
	switch {
	case at.Field("count").Faulty():
	case role.Min > role.Count:
		at.Field("min").Errorf("min is %d, but count is only %d; lower min or raise count", role.Min, role.Count)
	case role.Min == 0 && role.EndsGang:
		at.Field("min").Errorf("a role that ends the gang needs a min of 1 or more")
	case role.Min < role.Count && m.pool.Slurm != nil:
		at.Field("min").Errorf("min is %d and count is %d, but a Slurm job has a fixed number of nodes; remove min, or lower count", role.Min, role.Count)
	}
	return role, placeholder
}

// pod lays the role's fields over its podSpec. They go to the first container.
func (f *shortFile) pod(role *shortRole) corev1.PodSpec {
	pod := *role.PodSpec.DeepCopy()
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{}}
	}
	c := &pod.Containers[0]
	c.Name, c.Image = cmp.Or(c.Name, "main"), cmp.Or(role.Image, c.Image)
	if len(role.Command) > 0 {
		c.Command, c.Args = role.Command, nil
	}
	c.Env = variables(c.Env, role.Env)
	c.Resources.Requests = merged(c.Resources.Requests, role.Resources)
	c.Resources.Limits = merged(c.Resources.Limits, role.Resources)
	if _, set := role.Resources[corev1.ResourceCPU]; set {
		delete(c.Resources.Limits, corev1.ResourceCPU) // a CPU limit only throttles
	}
	if role.Shm != nil {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "muster-shm", VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: role.Shm},
		}})
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/dev/shm" })
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "muster-shm", MountPath: "/dev/shm"})
	}
	pod.NodeSelector = merged(pod.NodeSelector, role.NodeSelector)
	if f.GracePeriod != nil {
		pod.TerminationGracePeriodSeconds = new(int64((*f.GracePeriod + time.Second - 1) / time.Second))
	}
	if f.TimeLimit > 0 {
		pod.ActiveDeadlineSeconds = nil
	}
	return pod
}

// variables lays env over base, and puts each of env before the first $(NAME)
// that names it, since Kubernetes expands only what came earlier.
func variables(base []corev1.EnvVar, env map[string]string) (list []corev1.EnvVar) {
	left := maps.Clone(env)
	var add func(v corev1.EnvVar)
	take := func(name string) {
		if value, ok := left[name]; ok {
			delete(left, name)
			add(corev1.EnvVar{Name: name, Value: value})
		}
	}
	add = func(v corev1.EnvVar) {
		for _, after := range strings.Split(v.Value, "$(")[1:] {
			reference, _, _ := strings.Cut(after, ")")
			take(reference)
		}
		list = append(list, v)
	}
	for _, v := range base {
		if _, replaced := env[v.Name]; !replaced {
			add(v)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		take(name)
	}
	return list
}

func merged[M ~map[K]V, K comparable, V any](base, over M) M {
	all := M{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func checkShortAnnotations(at *yamldoc.Value, annotations map[string]string) {
	checkAnnotations(at, annotations)
	for _, key := range gangAnnotations {
		if _, set := annotations[key]; set {
			at.Field(key).Errorf("the short form has a field for this; use that, and remove the annotation")
		}
	}
}
