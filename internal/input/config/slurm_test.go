package config

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func slurmPool(more string) string {
	return "pools: [{name: hpc, slurm: {url: 'https://slurm:6820/api', tokenFile: jwt, " + more + "}}]"
}

func TestSlurmSettings(t *testing.T) {
	c, err := Parse("f", []byte(slurmPool("")+"\nqueues: [{name: ml, slurm: {users: [1000, 0], groups: [7], accounts: [a-1], priority: true}}]"))
	require.NoError(t, err)
	assert.Equal(t, &Slurm{URL: "https://slurm:6820/api", TokenFile: "jwt", KillWait: 30 * time.Second, PollInterval: time.Second, KeepAllocation: time.Minute},
		c.Pool("hpc").Slurm)
	assert.Equal(t, SlurmAccess{Users: []uint32{1000, 0}, Groups: []uint32{7}, Accounts: []string{"a-1"}, Priority: true}, c.Queues[0].Slurm)
}

func TestMaxGrace(t *testing.T) {
	for settings, want := range map[string]int64{"": 23, "pollInterval: 500ms": 24, "killWait: 8s": 1, "killWait: 2m, pollInterval: 5s": 109} {
		c, err := Parse("f", []byte(slurmPool(settings)))
		require.NoError(t, err)
		assert.Equal(t, want, c.Pool("hpc").Slurm.MaxGrace(), settings)
	}
}

func TestSlurmFaults(t *testing.T) {
	with := func(old, now string) string { return strings.Replace(slurmPool(""), old, now, 1) }
	for _, test := range [][2]string{
		{with("https://", ""), "slurm.url: expected the http or https URL"},
		{with("https://slurm:6820/api", ""), "slurm.url: expected the http or https URL"},
		{with("//", "//root:secret@"), "slurm.url: the URL may have no credentials"},
		{with("/api", "?token=secret"), "slurm.url: the URL may have no credentials"},
		{with("tokenFile: jwt,", ""), "slurm.tokenFile: name the file"},
		{with("name: hpc", "name: hpc, order: responsive"), "pools[0].order: this has no effect on a Slurm pool"},
		{with("name: hpc", "name: hpc, backfill: in-order"), "pools[0].backfill: this has no effect on a Slurm pool"},
		{with("name: hpc", "name: hpc, topology: [rack]"), "pools[0].topology: this has no effect on a Slurm pool"},
		{slurmPool("killWait: 0s"), "slurm.killWait: must be longer than zero"},
		{slurmPool("pollInterval: 0s"), "slurm.pollInterval: must be longer than zero"},
		{slurmPool("keepAllocation: -1s"), `slurm.keepAllocation: "-1s" is not a duration`},
		{slurmPool("killWait: 7s"), "slurm.killWait: 7s leaves no room for a grace period"},
		{slurmPool("pollInterval: 1m"), "slurm.killWait: 30s leaves no room for a grace period"},
		{slurmPool("nodeLabel: a b"), `slurm.nodeLabel: "a b" is not a valid name`},
		{"queues: [{name: a, slurm: {accounts: ['a,b']}}]", `slurm.accounts[0]: "a,b" is not an account's name`},
		{"queues: [{name: a, slurm: {partitions: ['a,b']}}]", `slurm.partitions[0]: "a,b" is not a partition's name`},
		{"queues: [{name: a, slurm: {reservations: [a]}}]", "list its partitions too"},
		{"queues: [{name: a, slurm: {users: [root]}}]", "slurm.users[0]: expected a whole number"},
		{"queues: [{name: a, slurm: {groups: [4294967296]}}]", "slurm.groups[0]: expected a whole number"},
	} {
		_, err := Parse("f", []byte(test[0]))
		require.ErrorContains(t, err, test[1], test[0])
		assert.NotContains(t, err.Error(), "\n", test[0])
		assert.NotContains(t, err.Error(), "secret")
	}
}
