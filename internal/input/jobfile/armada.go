package jobfile

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// armadaRoleName is the role of every member that is submitted as an Armada job.
const armadaRoleName = "job"

// armadaFile lists the fields of a document in Armada's form. These are Armada's own
// fields, so a setting that only Muster has is an annotation; see annotations.go.
type armadaFile struct {
	Queue    string      `json:"queue"`
	JobSetID string      `json:"jobSetId"`
	Jobs     []armadaJob `json:"jobs"`
}

// armadaJob is one member. Jobs with the same gangId annotation make up a gang.
type armadaJob struct {
	Namespace   string            `json:"namespace"`
	Priority    float64           `json:"priority"`
	ClientID    string            `json:"clientId"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	PodSpec     *corev1.PodSpec   `json:"podSpec"`
	PodSpecs    []corev1.PodSpec  `json:"podSpecs"`
	Services    []armadaService   `json:"services"`
	Ingress     []armadaIngress   `json:"ingress"`

	// These fields are accepted and have no effect.
	Scheduler          string            `json:"scheduler"`
	ExternalJobURI     string            `json:"externalJobUri"`
	RequiredNodeLabels map[string]string `json:"requiredNodeLabels"`
}

// readArmada reads a document in Armada's form, which may hold members of many gangs.
func (r *reader) readArmada(doc *yamldoc.Value) {
	var file armadaFile
	doc.Decode(&file, yamldoc.Lenient)
	jobsAt := doc.Field("jobs")
	if len(file.Jobs) == 0 {
		jobsAt.Errorf("the file has no jobs; list at least one")
	}
	usedAnnotations := map[string]string{}
	for i := range file.Jobs {
		if r.overLimit() {
			return
		}
		if at := jobsAt.Index(i); at.IsMap() {
			r.readArmadaJob(at, &file.Jobs[i], doc.Field("jobSetId"))
			maps.Copy(usedAnnotations, file.Jobs[i].Annotations)
		}
	}
	// A YAML anchor outside the jobs may hold annotations, as long as some job uses them.
	if !jobsAt.Faulty() {
		checkMisplacedAnnotations(doc, usedAnnotations, Intended)
	}
}

func (r *reader) readArmadaJob(at *yamldoc.Value, job *armadaJob, jobSetAt *yamldoc.Value) {
	template, podAt := r.readArmadaTemplate(at, job)
	spec := r.readArmadaSpec(at.Field("annotations"), podAt, jobSetAt)
	clientID := r.readClientID(at.Field("clientId"))

	member := newMemberSource(podAt, at.Field("annotations"), r.rules.Pool(spec.Pool), spec.Size)
	onSlurm := member.pool.Slurm != nil
	checkSunkKeys(member.annotations, job.Annotations, member.pool)
	if onSlurm {
		checkMisplacedAnnotations(at, job.Annotations, IntendedForSlurm)
	}
	if !podAt.IsMap() {
		return
	}
	role, placeholder := r.makeRole(at, member, template)

	// If a member's settings have a fault, comparing them with the other members' would add misleading faults.
	settingsFaulty := member.annotations.Faulty() || podAt.Field("priorityClassName").Faulty()
	placeholderFaulty := onSlurm && podAt.Faulty()
	if settingsFaulty || placeholderFaulty {
		return
	}
	spec.Priority = job.Priority
	spec.Labels = job.Labels
	spec.Placeholder = placeholder
	spec.Preempts = classPreemptionScope(spec.Class)
	if neverPreempts(&template.Spec) {
		spec.Preempts = model.PreemptNone
	}
	role.Name = armadaRoleName
	role.Count = 1
	role.Min = 1
	role.JobSet = spec.JobSet
	r.addArmadaMember(at, podAt, spec, role, clientID)
}

// readArmadaTemplate checks what a job's Pod is made from. It also returns the place of the job's Pod spec.
func (r *reader) readArmadaTemplate(at *yamldoc.Value, job *armadaJob) (template model.Template, podAt *yamldoc.Value) {
	template = model.Template{Labels: job.Labels, Annotations: job.Annotations}
	template.Namespace = r.readNamespace(at.Field("namespace"))
	template.Services = readServices(at.Field("services"), job.Services)
	template.Ingress = readIngress(at.Field("ingress"), job.Ingress)

	podAt = at.Field("podSpec")
	switch {
	case job.PodSpec != nil && len(job.PodSpecs) == 0:
		template.Spec = *job.PodSpec
		checkPodSpec(podAt, &template.Spec)
	case job.PodSpec == nil && len(job.PodSpecs) == 1:
		template.Spec = job.PodSpecs[0]
		podAt = at.Field("podSpecs").Index(0)
		checkPodSpec(podAt, &template.Spec)
	case !at.Field("podSpecs").Faulty():
		podAt.Errorf("a job has one podSpec, or podSpecs with one entry")
	}
	checkLabels(at.Field("labels"), job.Labels)
	checkAnnotations(at.Field("annotations"), job.Annotations)
	checkMisplacedAnnotations(at, job.Annotations, Intended)
	return template, podAt
}

// readArmadaSpec makes the spec of a job's gang, as that one job describes the gang.
func (r *reader) readArmadaSpec(annotations, podAt, jobSetAt *yamldoc.Value) model.Spec {
	fields := annotatedGangFields(annotations)
	fields.jobSet = jobSetAt
	fields.priorityClass = podAt.Field("priorityClassName")
	if queueAt := annotations.Field(queueAnnotation); queueAt.Present() {
		r.checkQueue(queueAt)
	}

	size := readInt(fields.size, 1, 1)
	checkGangIDAndCardinality(annotations, fields, size)
	if fields.size.Faulty() {
		size = unknownSize
	}
	spec := r.readSpec(fields, size)
	spec.MultiPiece = size > 1 && spec.Name != ""
	if failFast := annotations.Field(failFastAnnotation); spec.MultiPiece && failFast.Present() && failFast.Text() != "true" {
		failFast.Errorf("gang jobs may not set fail fast flag (annotation - %s) to anything but true; remove it", failFastAnnotation)
	}
	return spec
}

// checkGangIDAndCardinality checks that a member of a gang has both annotations.
func checkGangIDAndCardinality(annotations *yamldoc.Value, fields gangFields, size int) {
	hasID := fields.name.Present()
	if hasID && fields.name.Text() == "" {
		fields.name.Errorf("the gangId is empty; give every member the same name")
		return
	}
	if annotations.Faulty() {
		return // The missing annotation may be one that is already reported as misspelt.
	}
	if hasID && !fields.size.Present() {
		annotations.Errorf("a gangId needs %s, the number of members", cardinalityAnnotation)
	}
	if !hasID && size > 1 {
		annotations.Errorf("a gangCardinality needs %s, the same name on every member", gangIDAnnotation)
	}
}

// armadaPiece tracks a piece to which later jobs may be added.
type armadaPiece struct {
	// index is the piece's position in reader.pieces.
	index   int
	members int
}

// findOrAddArmadaPiece returns the piece that a job with this spec belongs to.
func (r *reader) findOrAddArmadaPiece(at *yamldoc.Value, spec model.Spec) *armadaPiece {
	if existing := r.armadaPieces[spec.Name]; existing != nil {
		// Gangs of one member stay separate, even if they have the same gangId.
		bothGangsOfOne := !spec.MultiPiece && r.pieces[existing.index].Spec.Size == 1
		if !bothGangsOfOne {
			return existing
		}
	}
	added := &armadaPiece{index: len(r.pieces)}
	r.pieces = append(r.pieces, model.Piece{Spec: spec, Form: "Armada", Path: at.Path(), Line: at.Line()})
	if spec.Name != "" {
		r.armadaPieces[spec.Name] = added
	}
	return added
}

// addArmadaMember adds a job to its gang's piece, and checks that the job agrees with the earlier members.
func (r *reader) addArmadaMember(at, podAt *yamldoc.Value, spec model.Spec, role model.Role, clientID string) {
	tracked := r.findOrAddArmadaPiece(at, spec)
	tracked.members++
	piece := &r.pieces[tracked.index]
	isFirstSurplusMember := tracked.members == spec.Size+1
	if err := piece.Spec.CheckAgrees(spec); err != nil {
		at.Errorf("%v", err)
	} else if isFirstSurplusMember {
		at.Errorf("%v", spec.CheckSize(tracked.members))
	}

	// A gang has its most urgent member's priority, and never preempts if any member never does.
	piece.Spec.Priority = min(piece.Spec.Priority, spec.Priority)
	if spec.Preempts == model.PreemptNone {
		piece.Spec.Preempts = model.PreemptNone
	}

	// A member that equals the previous member only raises that role's count.
	rolesBefore := len(piece.Roles)
	piece.Roles = model.AppendRole(piece.Roles, role)
	if len(piece.Roles) > rolesBefore {
		r.recordRole(podAt, role)
	}

	// Once any member has a clientId, the list has an entry for every member.
	if clientID != "" || piece.ClientIDs != nil {
		for len(piece.ClientIDs) < tracked.members-1 {
			piece.ClientIDs = append(piece.ClientIDs, "")
		}
		piece.ClientIDs = append(piece.ClientIDs, clientID)
	}
}
