package config

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxReplicas = 5
	minStorage  = 16 << 20 // 16Mi
	maxStorage  = 1 << 50  // 1Pi
)

// Store is the part of the configuration that sizes the streams and buckets.
type Store struct {
	// Replicas is nil for the default: three if NATS is a cluster, and otherwise one.
	Replicas *int              `json:"replicas"`
	Storage  resource.Quantity `json:"storage"`
	// StorageIsSet is false if Storage has its default. An existing store then keeps its size.
	StorageIsSet bool `json:"-"`
}

func defaultStore() Store { return Store{Storage: resource.MustParse("4Gi")} }

func checkStore(doc *yamldoc.Value, s Store) {
	if s.Replicas != nil {
		checkRange(doc.Field("replicas"), *s.Replicas, maxReplicas)
	}
	if s.Storage.CmpInt64(minStorage) < 0 || s.Storage.CmpInt64(maxStorage) > 0 {
		doc.Field("storage").Errorf("must be from 16Mi to 1Pi")
	}
}
