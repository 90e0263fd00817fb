package jobfile

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const defaultRoleName = "worker"

// shortFile lists every field of a document in the short form. Decoding rejects any other
// field, and checks each type. The fields that gangFields locates are then read from their
// places in the document, by the same code that reads annotations.
type shortFile struct {
	Name            string            `json:"name"`
	Queue           string            `json:"queue"`
	Namespace       string            `json:"namespace"`
	Pool            string            `json:"pool"`
	JobSet          string            `json:"jobSet"`
	Submitter       string            `json:"submitter"`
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

// shortRole lists every field of a role in the short form.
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

// shortGang is what all roles of a document share.
type shortGang struct {
	doc       *yamldoc.Value
	file      *shortFile
	pool      config.Pool
	namespace string
	// size is the sum of the roles' counts, or unknownSize.
	size int
}

// readShort reads a document in the short form, which describes one whole gang.
func (r *reader) readShort(doc *yamldoc.Value) {
	var file shortFile
	doc.Decode(&file, yamldoc.Strict)
	checkLabels(doc.Field("labels"), file.Labels)
	checkShortAnnotations(doc.Field("annotations"), file.Annotations)
	rolesAt := doc.Field("roles")
	if len(file.Roles) == 0 {
		rolesAt.Errorf("the file has no roles; list at least one")
	}
	if len(file.Roles) > model.MaxSize {
		rolesAt.Errorf("there are %d roles, and no gang may have more than %d members", len(file.Roles), model.MaxSize)
		return
	}
	copiedToEachRole, _ := json.Marshal([]map[string]string{file.Labels, file.Annotations}) // Strings always encode.
	r.countCopiedBytes(rolesAt, len(copiedToEachRole)*len(file.Roles))

	gang := shortGang{doc: doc, file: &file}
	gang.pool = r.readPool(doc.Field("pool"))
	checkSunkKeys(doc.Field("annotations"), file.Annotations, gang.pool)
	gang.size = sumCounts(rolesAt, len(file.Roles))
	gang.namespace = r.readNamespace(doc.Field("namespace"))
	roles, placeholder, complete := r.readShortRoles(gang)
	if !complete {
		return
	}
	if hasFaultyMin(rolesAt, len(file.Roles)) {
		gang.size = unknownSize
	}
	if gang.size != unknownSize {
		checkSomeMemberIsNeeded(rolesAt, roles)
	}

	fields := shortGangFields(doc)
	spec := r.readSpec(fields, gang.size)
	spec.Labels = file.Labels
	spec.Placeholder = placeholder
	spec.Preempts = file.preemptionScope(spec.Class)
	checkExtrasFillSegments(fields.segment, spec.Topology.Segment, roles)

	piece := model.Piece{Spec: spec, Roles: roles, Form: "Muster", Path: doc.Path(), Line: doc.Line()}
	if id := r.readClientID(doc.Field("clientId")); id != "" {
		piece.ClientIDs = []string{id}
	}
	r.pieces = append(r.pieces, piece)
}

// sumCounts returns the gang's size, or unknownSize if a role or its count has a fault.
func sumCounts(rolesAt *yamldoc.Value, roleCount int) int {
	size := 0
	for i := range roleCount {
		role := rolesAt.Index(i)
		size += readInt(role.Field("count"), 1, 1)
		if role.Field("count").Faulty() || !role.IsMap() {
			return unknownSize
		}
	}
	return size
}

// readShortRoles reads every role. On a Slurm pool it also returns the placeholder, which
// must be the same for all roles. The result is not complete if the file has passed a limit.
func (r *reader) readShortRoles(gang shortGang) (roles []model.Role, placeholder *model.Placeholder, complete bool) {
	var first firstPlaceholder
	names := map[string]bool{}
	for i := range gang.file.Roles {
		if r.overLimit() {
			return nil, nil, false
		}
		at := gang.doc.Field("roles").Index(i)
		if !at.IsMap() {
			continue
		}
		role, rolePlaceholder := r.readShortRole(at, &gang.file.Roles[i], gang)
		if rolePlaceholder != nil && !at.Faulty() {
			first.setOrCompare(at, rolePlaceholder, role.Name)
		}
		r.recordRole(at.Field("podSpec"), role)
		if names[role.Name] {
			at.Field("name").Errorf("there is already a role %q; give each its own name", role.Name)
		}
		names[role.Name] = true
		roles = append(roles, role)
	}
	return roles, first.placeholder, true
}

// firstPlaceholder is the placeholder of the first role that has one.
type firstPlaceholder struct {
	placeholder *model.Placeholder
	role        string
}

// setOrCompare keeps the first placeholder, and reports a later placeholder that differs.
func (first *firstPlaceholder) setOrCompare(at *yamldoc.Value, placeholder *model.Placeholder, role string) {
	if first.placeholder == nil {
		*first = firstPlaceholder{placeholder: placeholder, role: role}
		return
	}
	if difference := Mismatch(placeholder, first.placeholder, "role "+first.role); difference != "" {
		at.Errorf("%s", difference)
	}
}

func (r *reader) readShortRole(at *yamldoc.Value, written *shortRole, gang shortGang) (model.Role, *model.Placeholder) {
	checkShortRole(at, written, gang)
	member := memberSource{
		pool:            gang.pool,
		gangSize:        gang.size,
		gangTimeLimit:   gang.file.TimeLimit,
		podSpec:         at.Field("podSpec"),
		requests:        at.Field("resources"),
		gracePeriod:     at.Field("podSpec", "terminationGracePeriodSeconds"),
		annotations:     at.Field("annotations"),
		gangAnnotations: gang.doc.Field("annotations"),
	}
	if gang.file.GracePeriod != nil {
		member.gracePeriod = gang.doc.Field("gracePeriod")
	}
	role, placeholder := r.makeRole(at, member, model.Template{
		Namespace:   gang.namespace,
		Labels:      gang.file.Labels,
		Annotations: overlay(gang.file.Annotations, written.Annotations),
		Spec:        gang.file.podSpec(written),
	})
	role.Name = cmp.Or(written.Name, defaultRoleName)
	role.EndsGang = written.EndsGang
	role.JobSet = gang.file.JobSet
	role.Count = readInt(at.Field("count"), 1, 1)
	role.Min = readInt(at.Field("min"), 0, role.Count)
	if !events.ValidName(role.Name) {
		at.Field("name").Errorf("%q is not a valid role name; %s", role.Name, events.NameRule)
	}
	if !at.Field("count").Faulty() {
		checkMin(at.Field("min"), role, gang.pool)
	}
	return role, placeholder
}

// checkShortRole checks the fields from which a role's Pod is made.
func checkShortRole(at *yamldoc.Value, role *shortRole, gang shortGang) {
	checkSunkKeys(at.Field("annotations"), role.Annotations, gang.pool)
	checkShortAnnotations(at.Field("annotations"), role.Annotations)
	checkResources(at.Field("resources"), role.Resources)
	checkLabels(at.Field("nodeSelector"), role.NodeSelector)
	for name := range role.Env {
		checkEnvName(at.Field("env", name), name)
	}
	checkContainers(at.Field("podSpec", "containers"), role.PodSpec.Containers)
	checkPodLevelFields(at.Field("podSpec"), &role.PodSpec)
	if class := at.Field("podSpec", "priorityClassName"); class.Present() && class.Text() != gang.file.PriorityClass {
		class.Errorf("the whole gang has one priority class; set priorityClass at the top instead")
	}
}

func checkShortAnnotations(at *yamldoc.Value, annotations map[string]string) {
	checkAnnotations(at, annotations)
	for _, key := range gangAnnotations {
		if _, isSet := annotations[key]; isSet {
			at.Field(key).Errorf("the short form has a field for this; use that, and remove the annotation")
		}
	}
}

func checkMin(at *yamldoc.Value, role model.Role, pool config.Pool) {
	switch {
	case role.Min > role.Count:
		at.Errorf("min is %d, but count is only %d; lower min or raise count", role.Min, role.Count)
	case role.Min == 0 && role.EndsGang:
		at.Errorf("a role that ends the gang needs a min of 1 or more")
	case role.Min < role.Count && pool.Slurm != nil:
		at.Errorf("min is %d and count is %d, but a Slurm job has a fixed number of nodes; remove min, or lower count", role.Min, role.Count)
	}
}

func hasFaultyMin(rolesAt *yamldoc.Value, roleCount int) bool {
	for i := range roleCount {
		if rolesAt.Index(i).Field("min").Faulty() {
			return true
		}
	}
	return false
}

func checkSomeMemberIsNeeded(rolesAt *yamldoc.Value, roles []model.Role) {
	if !slices.ContainsFunc(roles, func(role model.Role) bool { return role.Min > 0 }) {
		rolesAt.Errorf("every member is an extra; give some role a min of 1 or more")
	}
}

// checkExtrasFillSegments rejects extras that would leave a segment partly empty.
func checkExtrasFillSegments(at *yamldoc.Value, segment int, roles []model.Role) {
	if segment == 0 || at.Faulty() {
		return
	}
	for i, role := range roles {
		extras := role.Count - role.Min
		allowed := i == len(roles)-1 && extras%segment == 0
		if extras > 0 && !allowed {
			at.Errorf("with segments of %d, only the last role may have extras, and only a multiple of %[1]d; role %s has %d",
				segment, role.Name, extras)
		}
	}
}

// preemptionScope returns PreemptNone if any role's Pod never preempts, and otherwise the scope of the class.
func (f *shortFile) preemptionScope(class model.PriorityClass) model.PreemptionScope {
	for i := range f.Roles {
		if neverPreempts(&f.Roles[i].PodSpec) {
			return model.PreemptNone
		}
	}
	return classPreemptionScope(class)
}
