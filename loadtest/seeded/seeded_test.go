package seeded_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/judge"
	"github.com/muster-scheduler/muster/loadtest/seeded"
)

// usualSeeds is enough to reach every situation.
const usualSeeds = 200

var (
	seeds   = flag.Uint64("seeds", usualSeeds, "how many runs to judge")
	first   = flag.Uint64("first", 0, "the first run's seed")
	stories = flag.Int("stories", 3, "for each check, how many of the runs that fail it to tell of")
	history = flag.Bool("history", false, "print each run's whole history, and all its faults")
)

// tally adds up the verdicts.
type tally struct {
	failedRuns map[judge.Check]int
	seen       map[judge.Situation]int
}

func TestTheEngineIsFair(t *testing.T) {
	all := tally{failedRuns: map[judge.Check]int{}, seen: map[judge.Situation]int{}}
	for seed := *first; seed < *first+*seeds; seed++ {
		all.judge(t, seed)
	}
	for _, check := range judge.Checks() {
		t.Logf("%6d of %d runs fail the check of %s", all.failedRuns[check], *seeds, check)
		assert.Zero(t, all.failedRuns[check], "runs that fail the check of %s; see one with -first SEED -seeds 1 -history", check)
	}
	for _, situation := range judge.Situations() {
		t.Logf("%6d times, %s", all.seen[situation], situation)
		if *seeds >= usualSeeds && all.seen[situation] < 3 {
			t.Errorf("the runs prove too little: only %d times, %s", all.seen[situation], situation)
		}
	}
}

func (all tally) judge(t *testing.T, seed uint64) {
	finished := false
	defer func() {
		if !finished {
			t.Logf("seed %d panics", seed)
		}
	}()
	result, err := seeded.Play(seed)
	if *history {
		fmt.Printf("seed %d (%s)\n%s", seed, seeded.KindOf(seed), result.History())
	}
	if err != nil {
		t.Errorf("seed %d (%s): %v", seed, seeded.KindOf(seed), err)
	}
	verdict := judge.Judge(&result.Run)
	finished = true
	for situation, count := range verdict.Seen {
		all.seen[situation] += count
	}
	failed := map[judge.Check]bool{}
	for _, fault := range verdict.Faults {
		isFirst := !failed[fault.Check]
		if isFirst {
			failed[fault.Check] = true
			all.failedRuns[fault.Check]++
		}
		if *history || isFirst && all.failedRuns[fault.Check] <= *stories {
			t.Errorf("seed %d (%s): %s", seed, seeded.KindOf(seed), fault)
		}
	}
}

func TestASeedGivesTheSameRun(t *testing.T) {
	for seed := range uint64(8) {
		once, err := seeded.Play(seed)
		require.NoError(t, err)
		again, err := seeded.Play(seed)
		require.NoError(t, err)
		require.Equal(t, once.History(), again.History())
	}
}
