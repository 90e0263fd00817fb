package jobfile

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxNameBytes       = 253
	maxJobSetBytes     = 1023
	maxClientIDBytes   = 100
	defaultMaxRestarts = 3

	// unknownSize stands for the size of a gang whose counts have a fault. It passes
	// every check of a size, so that the one fault does not cause others.
	unknownSize = 0
)

// gangFields has the place of each setting that applies to a whole gang. The short form
// has fields for these settings. Armada's jobs and adopted Pods have annotations.
type gangFields struct {
	name              *yamldoc.Value
	jobSet            *yamldoc.Value
	submitter         *yamldoc.Value
	size              *yamldoc.Value
	pool              *yamldoc.Value
	priorityClass     *yamldoc.Value
	requiredTopology  *yamldoc.Value
	preferredTopology *yamldoc.Value
	segment           *yamldoc.Value
	onMemberFailure   *yamldoc.Value
	onPreemption      *yamldoc.Value
	maxRestarts       *yamldoc.Value

	// defaultOnMemberFailure is the only default that differs between the forms.
	defaultOnMemberFailure model.FailurePolicy
}

// shortGangFields locates the settings in a document of the short form.
func shortGangFields(doc *yamldoc.Value) gangFields {
	return gangFields{
		name:              doc.Field("name"),
		jobSet:            doc.Field("jobSet"),
		submitter:         doc.Field("submitter"),
		size:              doc.Field("roles"),
		pool:              doc.Field("pool"),
		priorityClass:     doc.Field("priorityClass"),
		requiredTopology:  doc.Field("topology", "required"),
		preferredTopology: doc.Field("topology", "preferred"),
		segment:           doc.Field("topology", "segment"),
		onMemberFailure:   doc.Field("onMemberFailure"),
		onPreemption:      doc.Field("onPreemption"),
		maxRestarts:       doc.Field("maxRestarts"),

		defaultOnMemberFailure: model.FailGang,
	}
}

// annotatedGangFields locates the settings in the annotations of an Armada job or a Pod.
// The job set and the priority class are not annotations, so it leaves them nil.
func annotatedGangFields(annotations *yamldoc.Value) gangFields {
	return gangFields{
		name:              annotations.Field(gangIDAnnotation),
		submitter:         annotations.Field(submitterAnnotation),
		size:              annotations.Field(cardinalityAnnotation),
		pool:              annotations.Field(poolAnnotation),
		requiredTopology:  chooseRequiredTopology(annotations),
		preferredTopology: annotations.Field(preferredTopologyAnnotation),
		segment:           annotations.Field(segmentAnnotation),
		onMemberFailure:   annotations.Field(onMemberFailureAnnotation),
		onPreemption:      annotations.Field(onPreemptionAnnotation),
		maxRestarts:       annotations.Field(maxRestartsAnnotation),

		defaultOnMemberFailure: model.Continue,
	}
}

// chooseRequiredTopology chooses between Armada's and Muster's annotation for the same setting, and reports a conflict.
func chooseRequiredTopology(annotations *yamldoc.Value) *yamldoc.Value {
	armada := annotations.Field(uniformityAnnotation)
	muster := annotations.Field(requiredTopologyAnnotation)
	if armada.Text() == "" {
		return muster
	}
	if muster.Present() && muster.Text() != armada.Text() {
		muster.Errorf("this differs from %s, which means the same; keep one", uniformityAnnotation)
	}
	return armada
}

// readSpec makes the spec of a gang in a job file.
func (r *reader) readSpec(fields gangFields, size int) model.Spec {
	pool := r.readPool(fields.pool)
	spec := r.readPolicies(fields, pool, size)
	spec.Name = readText(fields.name, maxNameBytes)
	spec.JobSet = readText(fields.jobSet, maxJobSetBytes)
	spec.Class = r.readPriorityClass(fields.priorityClass)
	spec.Size = size
	if size > r.rules.MaxGangSize {
		fields.size.Errorf("gang cardinality too large: exceeds global max burst size: %d members, and maxGangSize is %d; use fewer",
			size, r.rules.MaxGangSize)
	}
	return spec
}

// readPolicies makes the part of a spec that job files and adopted Pods have in common.
func (r *reader) readPolicies(fields gangFields, pool config.Pool, size int) model.Spec {
	spec := model.Spec{
		Queue:           r.queue.Name,
		Pool:            pool.Name,
		AssemblyTimeout: r.rules.AssemblyTimeout,
		StartTimeout:    r.rules.StartTimeout,
	}
	spec.Submitter = readSubmitter(fields.submitter)
	spec.Topology = r.readTopology(fields, pool, size)
	spec.OnMemberFailure = readChoice(fields.onMemberFailure, fields.defaultOnMemberFailure,
		[]model.FailurePolicy{model.Continue, model.FailGang, model.RestartGang})
	spec.OnPreemption = readChoice(fields.onPreemption, model.Fail, []model.PreemptionPolicy{model.Fail, model.Requeue})
	spec.MaxRestarts = readMaxRestarts(fields, spec.OnMemberFailure)
	return spec
}

func readSubmitter(at *yamldoc.Value) string {
	if err := events.CheckSubmitter(at.Text()); err != nil {
		at.Errorf("%v", err)
	}
	return at.Text()
}

func readMaxRestarts(fields gangFields, policy model.FailurePolicy) int {
	restarts := readInt(fields.maxRestarts, 0, defaultMaxRestarts)
	if policy == model.RestartGang {
		return restarts
	}
	if fields.maxRestarts.Present() && restarts > 0 && !fields.onMemberFailure.Faulty() {
		fields.maxRestarts.Warnf("ignored, because the failure policy is %s and not restart-gang", policy)
	}
	return 0
}

func (r *reader) readTopology(fields gangFields, pool config.Pool, size int) model.Topology {
	all := []*yamldoc.Value{fields.requiredTopology, fields.preferredTopology, fields.segment}
	if pool.Slurm != nil {
		rejectTopologyOnSlurm(all, pool.Name)
		return model.Topology{}
	}
	topology := model.Topology{
		Required:  fields.requiredTopology.Text(),
		Preferred: fields.preferredTopology.Text(),
		Segment:   readInt(fields.segment, 1, 0),
	}
	for _, label := range []*yamldoc.Value{fields.requiredTopology, fields.preferredTopology} {
		if label.Text() != "" {
			config.CheckKey(label, label.Text())
		}
	}
	if size > 1 {
		topology.Required = cmp.Or(topology.Required, r.rules.DefaultUniformityLabel)
	}
	if topology.Segment == 0 || slices.ContainsFunc(all, (*yamldoc.Value).Faulty) {
		return topology
	}
	if topology.Required == "" && topology.Preferred == "" {
		fields.segment.Errorf("a segment needs a required or preferred topology label")
	} else {
		checkSegmentDividesSize(fields.segment, topology.Segment, size)
	}
	return topology
}

func rejectTopologyOnSlurm(topologyFields []*yamldoc.Value, pool string) {
	for _, at := range topologyFields {
		if at.Text() != "" {
			at.Errorf("Slurm chooses the nodes in pool %s; remove this, and use the annotation %ssegment or %[2]sconstraints",
				pool, model.SunkPrefix)
		}
	}
}

func checkSegmentDividesSize(at *yamldoc.Value, segment, size int) {
	if size%segment != 0 {
		at.Errorf("%d members cannot be split into segments of %d; use a divisor of %[1]d", size, segment)
	}
}
