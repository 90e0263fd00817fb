package config

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Store is the part of the configuration that sizes the streams and buckets.
type Store struct {
	// Replicas is nil to leave the number to the kind of NATS: three on a cluster, and otherwise one.
	Replicas *int              `json:"replicas"`
	Storage  resource.Quantity `json:"storage"`
	// StorageIsSet is false if Storage is the default, which leaves a store that exists as it is.
	StorageIsSet bool `json:"-"`
}

func defaultStore() Store { return Store{Storage: resource.MustParse("4Gi")} }

func checkStore(at *yamldoc.Value, s Store) {
	if s.Replicas != nil {
		checkRange(at.Field("replicas"), *s.Replicas, 5)
	}
	if s.Storage.CmpInt64(16<<20) < 0 || s.Storage.CmpInt64(1<<50) > 0 {
		at.Field("storage").Errorf("must be from 16Mi to 1Pi")
	}
}
