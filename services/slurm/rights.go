package slurm

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// ordinaryUser owns the jobs of a queue that lists neither users nor partitions.
const ordinaryUser = "nobody"

// submitFor submits a job with no more rights than its queue has.
//
// Setting the job's user is not enough. Slurm checks a RootOnly partition and a QoS against
// whoever submits, and the token is usually root's. So Muster submits as the user.
func (o *owner) submitFor(ctx context.Context, queueName string, described rest.Request) (int64, error) {
	queue, _ := o.Config.Queue(queueName)
	if listsAll(queue.Slurm, described) {
		return o.slurm.Submit(ctx, described)
	}
	user := cmp.Or(described.User, ordinaryUser)
	if !described.Priority.Set {
		id, err := o.slurm.SubmitAs(ctx, user, described)
		if !rest.AboutOwner(err) {
			return id, err
		}
	}
	// Only the token can set a priority, a group that is not the user's first, or a user with no name.
	if err := o.probeRights(ctx, user, described); err != nil {
		return 0, err
	}
	described.User = user
	return o.slurm.Submit(ctx, described)
}

// listsAll reports whether a queue lists all that a job names. It may not, if the gang is older than the list.
func listsAll(access config.SlurmAccess, described rest.Request) bool {
	within := func(names string, listed []string) bool {
		return !slices.ContainsFunc(model.SlurmNames(names), func(name string) bool { return !slices.Contains(listed, name) })
	}
	return described.Partition != "" && within(described.Partition, access.Partitions) &&
		within(described.QoS, access.QoS) && within(described.Reservation, access.Reservations)
}

// probeRights has the user submit the job, held, and returns Slurm's refusal. Slurm takes a
// list of which the user may have only a part, so each partition and QoS is tried alone.
func (o *owner) probeRights(ctx context.Context, user string, described rest.Request) error {
	probe := o.asProbe(described)
	probe.User, probe.Group = "", ""
	partitions, qos := namesOrDefault(described.Partition), namesOrDefault(described.QoS)
	for i := range max(len(partitions), len(qos)) {
		probe.Partition, probe.QoS = partitions[i%len(partitions)], qos[i%len(qos)]
		id, err := o.slurm.SubmitAs(ctx, user, probe)
		if err != nil {
			return err
		}
		o.remember(id, probe)
	}
	return nil
}

// namesOrDefault has each name in a list once, or just "" for an empty list.
func namesOrDefault(list string) []string {
	if list == "" {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(model.SlurmNames(list))))
}
