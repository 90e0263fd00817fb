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
	// The first block holds the kubelets. Tests reserve the other blocks for their fake nodes.
	blockCount = 12
	// pairLabel divides the kubelets among the tests that run at once.
	pairLabel = "testbed/pair"
)

// slurmSuite is a testSuite whose nodes Slurm allocates. Its channels hold the blocks and the pairs of kubelets that are free.
type slurmSuite struct {
	testSuite
	slurm  *testbed.Slurm
	blocks chan block
	pairs  chan string
}

// block is the number of a topology block, from 0. Each block has a partition of its own,
// so that one test's pending jobs never delay another test's.
type block int

func (b block) partition() string { return fmt.Sprint("block", int(b)) }

func (b block) hosts() (names []string) {
	for i := range blockSize {
		names = append(names, fmt.Sprint("n", int(b)*blockSize+i+1))
	}
	return names
}

func newSlurmSuite(t testing.TB, kubelets int) slurmSuite {
	suite := slurmSuite{blocks: make(chan block, blockCount), pairs: make(chan string, kubelets/2)}
	var partitions string
	for i := block(1); i < blockCount; i++ {
		partitions += fmt.Sprintf("PartitionName=%s Nodes=%s PriorityTier=6 PreemptMode=OFF\n", i.partition(), strings.Join(i.hosts(), ","))
		suite.blocks <- i
	}
	// KillWait and GraceTime are long, so that a test can tell a job that Muster released from one whose time ran out.
	suite.slurm = testbed.StartSlurm(t, blockCount*blockSize, fmt.Sprint("BLOCK_SIZE=", blockSize),
		"NODE_CPUS=4", "KILL_WAIT=30", "GRACE_TIME=300", "MIN_JOB_AGE=45", "EXTRA_CONF="+partitions, "JOB_SUBMIT="+jobSubmit)

	suite.testSuite = testSuite{program: testbed.BuildMuster(t), cluster: testbed.StartCluster(t, fmt.Sprint("KUBELETS=", kubelets), "NODE_GRACE=24h")}
	suite.cluster.InstallAccounts(t, chartSlurm(suite.slurm.URL)...)
	for i := 1; i < kubelets; i += 2 {
		pair := fmt.Sprint(i)
		suite.cluster.Command("kubectl", "label", "nodes", fmt.Sprint("n", i), fmt.Sprint("n", i+1), pairLabel+"="+pair).Run(t)
		suite.pairs <- pair
	}
	return suite
}

func (suite slurmSuite) newSlurmFixture(t *testing.T) *slurmFixture {
	return &slurmFixture{fixture: suite.newFixture(t, ""), suite: suite, slurm: suite.slurm, hosts: map[string]string{}}
}

// withFixture gives a test a new fixture. Afterwards it checks that deleting the workloads leaves none of the test's jobs in Slurm.
func (suite slurmSuite) withFixture(run func(*slurmFixture)) testFunc {
	return func(t *testing.T, _ testSuite) {
		f := suite.newSlurmFixture(t)
		run(f)
		f.deleteWorkloads()
	}
}

// reserveBlock takes a free block until the test ends, whether it passes or fails.
func (suite slurmSuite) reserveBlock(t *testing.T) block {
	reserved := <-suite.blocks
	t.Cleanup(func() {
		defer func() { suite.blocks <- reserved }()
		suite.resetNodes(t, reserved.hosts(), "--partition="+reserved.partition())
	})
	return reserved
}

// resetNodes cancels the jobs on the hosts, and the jobs that each of the scancel flags selects. It waits until the hosts are idle.
func (suite slurmSuite) resetNodes(t *testing.T, hosts []string, flags ...string) {
	list := strings.Join(hosts, ",")
	if t.Failed() {
		t.Log(suite.slurm.Command("squeue", "--states=all", "--format=%A %j %P %T %r %N").Run(t))
	}
	for _, flag := range append(flags, "--nodelist="+list) {
		suite.slurm.Command("scancel", "--quiet", flag).Run(t)
	}
	testbed.Eventually(t, func(c assert.TestingT) {
		if !assert.Equal(c, "idle\n", suite.slurm.Command("sinfo", "--noheader", "--partition=main", "--nodes="+list, "--format=%t").Run(t)) {
			_, _ = suite.slurm.Command("scontrol", "update", "nodename="+list, "state=resume").Try() // This fails for nodes that need no resuming.
		}
	})
}
