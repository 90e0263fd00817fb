package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// sunkNames lists the annotations that set options of a Slurm job, without their prefix.
// They are the annotations of SUNK, CoreWeave's Slurm on Kubernetes.
var sunkNames = []string{
	"account", "comment", "constraints", "current-working-dir", "exclusive", "excluded-nodes", "group-id", "partition",
	"prefer", "priority", "qos", "required-nodes", "reservation", "segment", "timeout", "user-id", "wckey",
}

// IntendedForSlurm returns the SUNK annotation that key is, or is a misspelling of. It returns "" if there is none.
func IntendedForSlurm(key string) string {
	prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
	if yamldoc.Closest(prefix+"/", []string{model.SunkPrefix, "sunk/", "coreweave.com/"}) == "" {
		return ""
	}
	closest := yamldoc.Closest(name, sunkNames)
	if closest == "" {
		return ""
	}
	return model.SunkPrefix + closest
}

func isSunkAnnotation(key string) bool {
	name, hasPrefix := strings.CutPrefix(key, model.SunkPrefix)
	return hasPrefix && slices.Contains(sunkNames, name)
}

// checkSunkKeys reports every SUNK annotation that would have no effect.
func checkSunkKeys(at *yamldoc.Value, annotations map[string]string, pool config.Pool) {
	for key := range annotations {
		if key == model.SlurmJobAnnotation {
			continue // Muster sets this annotation itself.
		}
		if pool.Slurm != nil {
			checkKeyOnSlurm(at, key)
		} else if strings.HasPrefix(key, model.SunkPrefix) {
			at.Field(key).Warnf("ignored, because Slurm does not allocate the pool %s", pool.Name)
		}
	}
}

func checkKeyOnSlurm(annotations *yamldoc.Value, key string) {
	if isSunkAnnotation(key) {
		return
	}
	if intended := IntendedForSlurm(key); intended != "" {
		annotations.Field(key).Errorf("unknown annotation; did you mean %q?", intended)
	} else if strings.HasPrefix(key, model.SunkPrefix) {
		annotations.Field(key).Errorf("unknown annotation; the known ones under %s are %s", model.SunkPrefix, strings.Join(sunkNames, ", "))
	}
}

// sunkAnnotation returns the place of a SUNK annotation: the member's own if it has one, and otherwise the gang's.
func (m memberSource) sunkAnnotation(name string) *yamldoc.Value {
	own := m.annotations.Field(model.SunkPrefix + name)
	if !own.Present() && m.gangAnnotations != nil {
		return m.gangAnnotations.Field(model.SunkPrefix + name)
	}
	return own
}

// readSunkAnnotations makes the part of a placeholder that annotations set. An empty annotation counts as unset.
func (r *reader) readSunkAnnotations(member memberSource) *model.Placeholder {
	annotation := member.sunkAnnotation
	placeholder := &model.Placeholder{
		Partition:     nameListSyntax.read(annotation("partition")),
		QoS:           nameListSyntax.read(annotation("qos")),
		Reservation:   nameListSyntax.read(annotation("reservation")),
		Constraints:   featuresSyntax.read(annotation("constraints")),
		Prefer:        featuresSyntax.read(annotation("prefer")),
		WCKey:         nameSyntax.read(annotation("wckey")),
		Comment:       readText(annotation("comment"), maxSlurmTextBytes),
		WorkingDir:    absolutePathSyntax.read(annotation("current-working-dir")),
		ExcludedNodes: readHostList(annotation("excluded-nodes")),
		RequiredNodes: readHostList(annotation("required-nodes")),
	}
	if at := annotation("exclusive"); at.Text() != "" {
		placeholder.Exclusive = readChoice(at, "", []string{model.ExclusiveNone, "ok", "user", "mcs", "topo"})
	}
	placeholder.Minutes, _ = readOptionalInt(annotation("timeout"), 1, maxSeconds/60)
	placeholder.Segment, _ = readOptionalInt(annotation("segment"), 1, maxSlurmUint16)
	if placeholder.Segment > 0 {
		checkSegmentDividesSize(annotation("segment"), int(placeholder.Segment), member.gangSize)
	}
	placeholder.Priority = r.readSlurmPriority(annotation("priority"))
	r.setSlurmIdentity(placeholder, member)
	r.applyPartitionAccess(placeholder, member)
	return placeholder
}

func (r *reader) readSlurmPriority(at *yamldoc.Value) *int64 {
	priority, isSet := readOptionalInt(at, 0, maxSlurmUint32)
	if !isSet {
		return nil
	}
	if !r.queue.Slurm.Priority {
		at.Errorf("queue %s may not set a Slurm priority; remove the annotation, or have the queue's slurm.priority set", r.queue.Name)
	}
	return &priority
}

// applyPartitionAccess restricts a queue that lists partitions to the partitions, QoS and
// reservations that it lists. The first partition and the first QoS are the defaults.
func (r *reader) applyPartitionAccess(placeholder *model.Placeholder, member memberSource) {
	access := r.queue.Slurm
	if len(access.Partitions) == 0 {
		return
	}
	r.checkAllListed(member.sunkAnnotation("partition"), "partition", "partitions", access.Partitions)
	r.checkAllListed(member.sunkAnnotation("qos"), "QoS", "qos", access.QoS)
	r.checkAllListed(member.sunkAnnotation("reservation"), "reservation", "reservations", access.Reservations)
	placeholder.Partition = cmp.Or(placeholder.Partition, access.Partitions[0])
	if len(access.QoS) > 0 {
		placeholder.QoS = cmp.Or(placeholder.QoS, access.QoS[0])
	}
}

// checkAllListed rejects any name in a comma-separated annotation that the queue does not list under configKey.
func (r *reader) checkAllListed(at *yamldoc.Value, noun, configKey string, listed []string) {
	for _, name := range model.SlurmNames(at.Text()) {
		if !slices.Contains(listed, name) {
			at.Errorf("queue %s may not use the Slurm %s %q; remove it, or have it listed in the queue's slurm.%s",
				r.queue.Name, noun, name, configKey)
		}
	}
}

// setSlurmIdentity sets the job's user, group and account. A tenant may choose only those that its queue lists.
func (r *reader) setSlurmIdentity(placeholder *model.Placeholder, member memberSource) {
	access := r.queue.Slurm

	userAt := member.sunkAnnotation("user-id")
	placeholder.User = r.chooseIdentity(userAt, "user", readNumericID(userAt), formatIDs(access.Users))

	groups := formatIDs(access.Groups)
	if len(groups) == 0 && placeholder.User != "" {
		groups = []string{placeholder.User} // By default, the group has the same id as the user.
	}
	groupAt := member.sunkAnnotation("group-id")
	placeholder.Group = r.chooseIdentity(groupAt, "group", readNumericID(groupAt), groups)

	accountAt := member.sunkAnnotation("account")
	placeholder.Account = r.chooseIdentity(accountAt, "account", nameSyntax.read(accountAt), access.Accounts)
}

// chooseIdentity checks the requested user, group or account, and defaults to the first that is allowed.
// An empty list allows no choice at all.
func (r *reader) chooseIdentity(at *yamldoc.Value, noun, requested string, allowed []string) string {
	if len(allowed) > 0 {
		chosen := cmp.Or(requested, allowed[0])
		r.checkAllowed(at, "Slurm "+noun, chosen, allowed)
		return chosen
	}
	if requested != "" {
		at.Errorf("queue %s may not choose a Slurm %s; remove the annotation, or have %s listed in the queue's slurm.%[2]ss",
			r.queue.Name, noun, requested)
	}
	return requested
}

// readNumericID returns a user or group id with no leading zeros, or "" if it is unset.
func readNumericID(at *yamldoc.Value) string {
	id, isSet := readOptionalInt(at, 0, maxSlurmUint32)
	if !isSet {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

func formatIDs(ids []uint32) []string {
	var texts []string
	for _, id := range ids {
		texts = append(texts, strconv.FormatUint(uint64(id), 10))
	}
	return texts
}
