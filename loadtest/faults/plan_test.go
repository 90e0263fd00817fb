package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func countByKind(plan []faults.Step) map[string]int {
	byKind := map[string]int{}
	for _, step := range plan {
		byKind[step.Kind.Name]++
	}
	return byKind
}

func TestTheSeedDecidesThePlan(t *testing.T) {
	all := faults.Kinds(history.Slurm)
	long := faults.Plan(7, 500, all)
	assert.Equal(t, long[:100], faults.Plan(7, 100, all))
	assert.NotEqual(t, long[:100], faults.Plan(8, 100, all))
}

func TestAShortPlanHasEveryKind(t *testing.T) {
	all := faults.Kinds(history.Slurm)
	for seed := range uint64(20) {
		assert.Len(t, countByKind(faults.Plan(seed, len(all), all)), len(all))
	}
}

func TestAPlanKeepsToItsKinds(t *testing.T) {
	assert.Equal(t, map[string]int{"pause-owner": 30}, countByKind(faults.Plan(1, 30, []string{"pause-owner"})))
}
