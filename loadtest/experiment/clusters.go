package experiment

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/kubelet"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// cleanupTimeout is how long Muster gets, after the drain, to remove what it made. It is over twice Slurm's KillWait.
const cleanupTimeout = 90 * time.Second

// clusters are what a run's gangs run on. Whatever the run does not use is nil.
type clusters struct {
	// config is the text of Muster's configuration for them.
	config     string
	kubernetes *testenv.Kubernetes
	slurm      *testenv.Slurm
	recorder   *history.KubernetesRecorder
	// closers undo the steps of the start, and are called in reverse.
	closers []func() error
}

// startClusters starts what the platform needs. The caller must close the result, even after an error.
func startClusters(ctx context.Context, platform history.Platform, dir string) (*clusters, error) {
	started := &clusters{config: load.Config}
	if platform == history.Simulated {
		return started, nil
	}
	kubeconfig, err := started.startKubernetes(ctx, dir)
	if err != nil {
		return started, err
	}
	started.config = load.KubernetesConfig(kubeconfig)
	if platform == history.Kubernetes {
		return started, nil
	}
	started.slurm, err = testenv.StartSlurm(ctx, dir, load.KubernetesNodes, load.KubernetesCPUs)
	if err != nil {
		return started, err
	}
	started.closers = append(started.closers, started.slurm.Close)
	started.runUntilClosed(ctx, started.slurm.ResumeDrainedNodes)
	started.config = load.SlurmConfig(kubeconfig, started.slurm.URL, started.slurm.TokenFile)
	return started, nil
}

func (c *clusters) startKubernetes(ctx context.Context, dir string) (kubeconfig string, err error) {
	c.kubernetes, err = testenv.StartKubernetes(ctx, dir)
	if err != nil {
		return "", err
	}
	c.closers = append(c.closers, c.kubernetes.Close)
	if err := c.kubernetes.Create(ctx, load.KubernetesManifest()); err != nil {
		return "", err
	}
	c.recorder, err = history.NewKubernetesRecorder(ctx, load.KubernetesCluster, c.kubernetes.EtcdURL)
	if err != nil {
		return "", err
	}
	c.runUntilClosed(ctx, c.recorder.Run)
	c.runUntilClosed(ctx, func(ctx context.Context) { kubelet.Run(ctx, c.kubernetes.Core) })
	return c.kubernetes.CreateAccount(ctx, load.Namespaces)
}

func (c *clusters) runUntilClosed(ctx context.Context, run func(context.Context)) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	c.closers = append(c.closers, func() error {
		stop()
		running.Wait()
		return nil
	})
}

func (c *clusters) close() error {
	var errs []error
	for _, closer := range slices.Backward(c.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// addTo adds what Kubernetes and Slurm have recorded to a finished history.
func (c *clusters) addTo(ctx context.Context, recorded *history.History) error {
	if c.kubernetes == nil {
		return nil
	}
	var err error
	recorded.Objects, err = c.awaitCleanup(ctx)
	if err != nil {
		return err
	}
	if c.slurm != nil {
		recorded.Allocations, err = c.slurm.Allocations()
		if err != nil {
			return err
		}
	}
	return c.recorder.AddTo(ctx, recorded)
}

// awaitCleanup returns the objects that Muster has made, once it has removed them all or has had time to.
func (c *clusters) awaitCleanup(ctx context.Context) ([]history.Object, error) {
	deadline := time.Now().Add(cleanupTimeout)
	for {
		objects, err := c.objects(ctx)
		anyLeft := slices.ContainsFunc(objects, func(object history.Object) bool { return !object.Removed })
		if err != nil || !anyLeft || time.Now().After(deadline) {
			return objects, err
		}
		wait.Sleep(ctx, time.Second)
	}
}

func (c *clusters) objects(ctx context.Context) ([]history.Object, error) {
	objects, err := c.recorder.Objects(ctx)
	if err != nil || c.slurm == nil {
		return objects, err
	}
	jobs, err := c.slurm.Jobs(ctx)
	return append(objects, jobs...), err
}
