//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

const (
	blockSize = 4
	// The first block is the kubelets'. The rest are lent to tests.
	blockCount = 12
	// pairLabel divides the kubelets among the tests that run at once.
	pairLabel = "testbed/pair"
)

// slurmBed is a bed whose nodes Slurm hands out.
type slurmBed struct {
	bed
	slurm  *testbed.Slurm
	blocks chan block
	pairs  chan string
}

// block is the number of a topology block, from 0. Each has a partition of
// its own, so that one test's pending jobs keep no other's waiting.
type block int

func (b block) partition() string { return fmt.Sprint("block", int(b)) }

func (b block) hosts() (names []string) {
	for i := range blockSize {
		names = append(names, fmt.Sprint("n", int(b)*blockSize+i+1))
	}
	return names
}

func newSlurmBed(t testing.TB, kubelets int) slurmBed {
	b := slurmBed{blocks: make(chan block, blockCount), pairs: make(chan string, kubelets/2)}
	var partitions string
	for i := block(1); i < blockCount; i++ {
		partitions += fmt.Sprintf("PartitionName=%s Nodes=%s PriorityTier=6 PreemptMode=OFF\n", i.partition(), strings.Join(i.hosts(), ","))
		b.blocks <- i
	}
	// KillWait and GraceTime are long enough that a test can tell Muster's letting go from their running out.
	b.slurm = testbed.SlurmUp(t, blockCount*blockSize, fmt.Sprint("BLOCK_SIZE=", blockSize),
		"NODE_CPUS=4", "KILL_WAIT=30", "GRACE_TIME=300", "MIN_JOB_AGE=45", "EXTRA_CONF="+partitions, "JOB_SUBMIT="+jobSubmit)

	b.bed = bed{program: testbed.BuildMuster(t), cluster: testbed.Up(t, fmt.Sprint("KUBELETS=", kubelets), "NODE_GRACE=24h")}
	b.cluster.InstallAccounts(t, chartSlurm(b.slurm.URL)...)
	for i := 1; i < kubelets; i += 2 {
		pair := fmt.Sprint(i)
		b.cluster.Command("kubectl", "label", "nodes", fmt.Sprint("n", i), fmt.Sprint("n", i+1), pairLabel+"="+pair).Run(t)
		b.pairs <- pair
	}
	return b
}

func (b slurmBed) scene(t *testing.T) *slurmScene {
	return &slurmScene{scene: b.in(t, ""), bed: b, slurm: b.slurm, hosts: map[string]string{}}
}

// play gives a test its scene, and afterwards wants Slurm left with none of its jobs.
func (b slurmBed) play(run func(*slurmScene)) test {
	return func(t *testing.T, _ bed) {
		s := b.scene(t)
		run(s)
		s.leave()
	}
}

// borrow takes a block until the test ends, however it ends.
func (b slurmBed) borrow(t *testing.T) block {
	lent := <-b.blocks
	t.Cleanup(func() {
		defer func() { b.blocks <- lent }()
		b.clear(t, lent.hosts(), "--partition="+lent.partition())
	})
	return lent
}

// clear ends the jobs on some nodes, and those that a flag of scancel picks. It leaves the nodes idle.
func (b slurmBed) clear(t *testing.T, hosts []string, flags ...string) {
	list := strings.Join(hosts, ",")
	if t.Failed() {
		t.Log(b.slurm.Command("squeue", "--states=all", "--format=%A %j %P %T %r %N").Run(t))
	}
	for _, flag := range append(flags, "--nodelist="+list) {
		b.slurm.Command("scancel", "--quiet", flag).Run(t)
	}
	testbed.Eventually(t, func(c assert.TestingT) {
		if !assert.Equal(c, "idle\n", b.slurm.Command("sinfo", "--noheader", "--partition=main", "--nodes="+list, "--format=%t").Run(t)) {
			_, _ = b.slurm.Command("scontrol", "update", "nodename="+list, "state=resume").Try() // it complains of those that are well
		}
	})
}
