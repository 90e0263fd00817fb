package jobfile

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// armadaRole is the role of every member that comes as an Armada job.
const armadaRole = "job"

type armadaFile struct {
	Queue    string      `json:"queue"`
	JobSetID string      `json:"jobSetId"`
	Jobs     []armadaJob `json:"jobs"`
}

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

	// These are read and have no effect.
	Scheduler          string            `json:"scheduler"`
	ExternalJobURI     string            `json:"externalJobUri"`
	RequiredNodeLabels map[string]string `json:"requiredNodeLabels"`
}

// A type is written as its name or as its number in Armada's API.
type armadaService struct {
	Type  string  `json:"type"`
	Name  string  `json:"name"`
	Ports []int32 `json:"ports"`
}

type armadaIngress struct {
	Type string `json:"type"`
	model.Ingress
}

func (r *reader) armada(doc *yamldoc.Value) {
	var file armadaFile
	doc.Decode(&file, yamldoc.Lenient)
	jobs := doc.Field("jobs")
	if len(file.Jobs) == 0 {
		jobs.Errorf("the file has no jobs; list at least one")
	}
	annotations := map[string]string{}
	for i := range file.Jobs {
		if r.hopeless() {
			return
		}
		if jobs.Index(i).IsMap() {
			r.armadaJob(jobs.Index(i), &file.Jobs[i], doc.Field("jobSetId"))
			maps.Copy(annotations, file.Jobs[i].Annotations)
		}
	}
	// An anchor beside jobs may hold annotations, as long as some job uses them.
	if !jobs.Faulty() {
		checkStrays(doc, annotations, Intended)
	}
}

func (r *reader) armadaJob(at *yamldoc.Value, job *armadaJob, jobSet *yamldoc.Value) {
	template := model.Template{
		Namespace: r.namespace(at.Field("namespace")), Labels: job.Labels, Annotations: job.Annotations,
		Services: services(at.Field("services"), job.Services), Ingress: ingress(at.Field("ingress"), job.Ingress),
	}
	podAt := at.Field("podSpec")
	switch {
	case job.PodSpec != nil && len(job.PodSpecs) == 0:
		template.Spec = *job.PodSpec
		checkPod(podAt, &template.Spec)
	case job.PodSpec == nil && len(job.PodSpecs) == 1:
		template.Spec, podAt = job.PodSpecs[0], at.Field("podSpecs").Index(0)
		checkPod(podAt, &template.Spec)
	case !at.Field("podSpecs").Faulty():
		podAt.Errorf("a job has one podSpec, or podSpecs with one entry")
	}
	checkLabels(at.Field("labels"), job.Labels)
	checkAnnotations(at.Field("annotations"), job.Annotations)
	checkStrays(at, job.Annotations, Intended)

	spec, clientID := r.armadaSpec(at, podAt, jobSet), r.claim(at.Field("clientId"))
	m := newMember(podAt, at.Field("annotations"), r.rules.Pool(spec.Pool), spec.Size)
	checkSunkKeys(m.annotations, job.Annotations, m.pool)
	if m.pool.Slurm != nil {
		checkStrays(at, job.Annotations, IntendedForSlurm)
	}
	if !podAt.IsMap() {
		return
	}
	role, placeholder := r.submit(at, m, template)
	// With its settings in doubt, comparing a member to the others would mislead.
	if m.annotations.Faulty() || podAt.Field("priorityClassName").Faulty() || m.pool.Slurm != nil && podAt.Faulty() {
		return
	}
	spec.Priority, spec.Labels, spec.Preempts = job.Priority, job.Labels, reach(spec.Class, &template.Spec)
	spec.Placeholder = placeholder
	role.Name, role.Count, role.Min, role.JobSet = armadaRole, 1, 1, spec.JobSet
	r.addMember(at, podAt, spec, role, clientID)
}

func (r *reader) armadaSpec(at, podAt, jobSet *yamldoc.Value) model.Spec {
	annotations := at.Field("annotations")
	field := annotations.Field
	s := annotated(annotations)
	s.jobSet, s.class = jobSet, podAt.Field("priorityClassName")
	if queue := field(queueAnnotation); queue.Present() {
		r.checkQueue(queue)
	}

	size := number(s.size, 1, 1)
	switch {
	case s.name.Present() && s.name.Text() == "":
		s.name.Errorf("the gangId is empty; give every member the same name")
	case annotations.Faulty(): // the one that is missing may be the one that is misspelt
	case s.name.Present() && !s.size.Present():
		annotations.Errorf("a gangId needs %s, the number of members", gangCardinality)
	case !s.name.Present() && size > 1:
		annotations.Errorf("a gangCardinality needs %s, the same name on every member", gangID)
	}
	if s.size.Faulty() {
		size = 0 // which no check of the size objects to
	}
	spec := r.spec(s, size, model.Continue)
	spec.MultiPiece = size > 1 && spec.Name != ""
	if flag := field(failFast); spec.MultiPiece && flag.Present() && flag.Text() != "true" {
		flag.Errorf("gang jobs may not set fail fast flag (annotation - %s) to anything but true; remove it", failFast)
	}
	return spec
}

// addMember adds a job to its gang's piece, or begins one.
func (r *reader) addMember(at, podAt *yamldoc.Value, spec model.Spec, role model.Role, clientID string) {
	i, joins := r.joinable[spec.Name]
	if !joins || !spec.MultiPiece && r.pieces[i].Spec.Size == 1 {
		i = r.addPiece(at, "Armada", spec)
		if spec.Name != "" {
			r.joinable[spec.Name] = i
		}
	}
	piece := &r.pieces[i]
	r.present[i]++
	if err := piece.Spec.CheckAgrees(spec); err != nil {
		at.Errorf("%v", err)
	} else if r.present[i] == spec.Size+1 {
		at.Errorf("%v", spec.CheckSize(r.present[i]))
	}
	piece.Spec.Priority = min(piece.Spec.Priority, spec.Priority)
	if spec.Preempts == model.PreemptNone {
		piece.Spec.Preempts = model.PreemptNone
	}
	before := len(piece.Roles)
	piece.Roles = model.AppendRole(piece.Roles, role)
	if len(piece.Roles) > before {
		r.keep(podAt, role)
	}
	if clientID != "" || piece.ClientIDs != nil {
		without := make([]string, r.present[i]-1-len(piece.ClientIDs))
		piece.ClientIDs = append(append(piece.ClientIDs, without...), clientID)
	}
}

func services(at *yamldoc.Value, list []armadaService) (out []model.Service) {
	for i, service := range list {
		kind := strings.ToLower(service.Type)
		headless := kind == "headless" || kind == "1"
		if !headless && kind != "nodeport" && kind != "0" && kind != "" {
			at.Index(i).Field("type").Errorf("%q is not a service type; use NodePort or Headless", service.Type)
		}
		checkPorts(at.Index(i).Field("ports"), service.Ports)
		out = append(out, model.Service{Name: service.Name, Headless: headless, Ports: service.Ports})
	}
	return out
}

func ingress(at *yamldoc.Value, list []armadaIngress) (out []model.Ingress) {
	for i, item := range list {
		if kind := strings.ToLower(item.Type); kind != "ingress" && kind != "0" && kind != "" {
			at.Index(i).Field("type").Errorf("%q is not an ingress type; use Ingress, or list it under services", item.Type)
		}
		checkPorts(at.Index(i).Field("ports"), item.Ports)
		out = append(out, item.Ingress)
	}
	return out
}

func checkPorts(at *yamldoc.Value, ports []int32) {
	if len(ports) == 0 {
		at.Errorf("list at least one port")
	}
	for i, port := range ports {
		if port < 1 || port > 65535 {
			at.Index(i).Errorf("a port is from 1 to 65535")
		}
	}
}
