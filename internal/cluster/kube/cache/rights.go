package cache

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
)

// rights says whether the cluster has a resource that it does not let Muster read. The informer of such a resource is empty.
type rights struct {
	missing atomic.Bool
	// listeners is a set of *func(), each of which is called when missing changes.
	listeners sync.Map
}

func (r *rights) setMissing(missing bool) (changed bool) {
	was := r.missing.Swap(missing)
	if was == missing {
		return false
	}
	for listener := range r.listeners.Range {
		(*listener.(*func()))()
	}
	return true
}

func (i *Informer[T]) noteRightsOnceSynced(ctx context.Context) {
	synced := toolscache.WaitForCacheSync(ctx.Done(), i.shared.HasSynced)
	if synced {
		i.rights.setMissing(false)
	}
}

func (i *Informer[T]) checkRights() error {
	if i.rights.missing.Load() {
		return fmt.Errorf("the scheduler's account lacks the right to list and watch %s; grant it, as the chart's roles do", i.resource)
	}
	return nil
}

// CheckDeviceRights names a right that Muster lacks, and without which it cannot tell which devices it may hand out.
func (c *Cache) CheckDeviceRights() error {
	return cmp.Or(c.ResourceClaims.checkRights(), c.ClaimTemplates.checkRights(),
		c.DeviceClasses.checkRights(), c.ResourceSlices.checkRights(), c.DeviceTaintRules.checkRights())
}

// CheckVolumeRights names a right that Muster lacks, and without which it cannot tell which nodes have room for a CSI driver's volumes.
func (c *Cache) CheckVolumeRights() error {
	return cmp.Or(c.CSINodes.checkRights(), c.CSIDrivers.checkRights(), c.StorageCapacities.checkRights(), c.Attachments.checkRights())
}

// OnRightsChange calls changed whenever Muster finds that it lacks the right to read a resource, or has been given it.
func (c *Cache) OnRightsChange(changed func()) Watcher {
	return func() (func(), error) {
		for _, informer := range c.informers() {
			informer.readRights().listeners.Store(&changed, nil)
		}
		stop := func() {
			for _, informer := range c.informers() {
				informer.readRights().listeners.Delete(&changed)
			}
		}
		return stop, nil
	}
}

func (i *Informer[T]) readRights() *rights { return &i.rights }
