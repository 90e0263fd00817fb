package claims

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/csi-translation-lib/plugins"
	"k8s.io/utils/ptr"
)

// migratedDrivers have taken over the in-tree volumes that kube-scheduler counts towards attach limits.
var migratedDrivers = []string{
	plugins.AWSEBSDriverName, plugins.AzureDiskDriverName, plugins.CinderDriverName, plugins.GCEPDDriverName, plugins.PortworxDriverName,
}

var translator = translation.New()

// volumeID identifies a CSI volume. A claim stands for the volume that it has yet to get.
type volumeID struct{ driver, handle string }

// csiVolume is one of a Pod's volumes that a CSI driver serves.
type csiVolume struct {
	volumeID
	// claim is the name of the volume's claim, or "" for a disk that the Pod names itself.
	claim       string
	description string
	ephemeral   bool
	// singleNode says that Kubernetes attaches the volume to only one node at a time, on which several Pods may use it.
	singleNode bool
}

// csiVolumesOf lists each of a Pod's CSI volumes once. Like kube-scheduler, it leaves out a missing claim and an inline CSI volume.
func (r *Reader) csiVolumesOf(pod *corev1.Pod) []csiVolume {
	var list []csiVolume
	add := func(volume csiVolume) {
		if volume.driver != "" && !slices.ContainsFunc(list, func(other csiVolume) bool { return other.volumeID == volume.volumeID }) {
			list = append(list, volume)
		}
	}
	for _, entry := range r.VolumeClaimsOf(pod) {
		volume := r.csiVolumeOfClaim(pod.Namespace, entry)
		volume.claim = entry.Name
		volume.description = "the volume claim " + entry.Name
		volume.ephemeral = entry.template != nil
		add(volume)
	}
	for i := range pod.Spec.Volumes {
		if inline := &pod.Spec.Volumes[i]; translator.IsInlineMigratable(inline) {
			add(r.csiVolumeOfDisk(pod.Namespace, inline))
		}
	}
	return list
}

// csiVolumeOfClaim returns a volume with no driver if the claim has none. So do the next two.
func (r *Reader) csiVolumeOfClaim(namespace string, entry VolumeClaim) csiVolume {
	claim := r.claimOrDraft(entry)
	if claim == nil {
		return csiVolume{}
	}
	if volume := r.objects.Volumes.Get("", claim.Spec.VolumeName); volume != nil {
		return r.csiVolumeOf(asCSIVolume(volume))
	}
	class := r.objects.StorageClasses.Get("", storageClassName(claim))
	if class == nil || !Provisions(class) {
		return csiVolume{}
	}
	migratedTo, _ := translator.GetCSINameFromInTreeName(class.Provisioner) // This is empty for any other provisioner.
	driver := cmp.Or(migratedTo, class.Provisioner)
	// A provisioner with no CSIDriver may make volumes that are never attached, such as NFS's.
	isKnown := r.objects.CSIDrivers.Get("", driver) != nil
	return csiVolume{
		volumeID:   volumeID{driver: driver, handle: "claim " + namespace + "/" + entry.Name},
		singleNode: isKnown && r.attachesToOneNode(driver, claim.Spec.AccessModes),
	}
}

func (r *Reader) csiVolumeOfDisk(namespace string, inline *corev1.Volume) csiVolume {
	translated, err := translator.TranslateInTreeInlineVolumeToCSI(logr.Discard(), inline, namespace)
	if err != nil || !isMigrated(translated) {
		return csiVolume{}
	}
	volume := r.csiVolumeOf(translated)
	volume.description = "the disk " + volume.handle
	return volume
}

func (r *Reader) csiVolumeOf(volume *corev1.PersistentVolume) csiVolume {
	source := volume.Spec.CSI
	if source == nil {
		return csiVolume{}
	}
	return csiVolume{
		volumeID:   volumeID{driver: source.Driver, handle: source.VolumeHandle},
		singleNode: r.attachesToOneNode(source.Driver, volume.Spec.AccessModes),
	}
}

func (r *Reader) attachesToOneNode(driver string, modes []corev1.PersistentVolumeAccessMode) bool {
	if object := r.objects.CSIDrivers.Get("", driver); object != nil && !ptr.Deref(object.Spec.AttachRequired, true) {
		return false
	}
	return slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce})
}

// asCSIVolume translates an in-tree volume that one of the migratedDrivers serves. It returns any other volume as it is.
func asCSIVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	if !translator.IsPVMigratable(volume) {
		return volume
	}
	translated, err := translator.TranslateInTreePVToCSI(logr.Discard(), volume)
	if err != nil || !isMigrated(translated) {
		return volume
	}
	return translated
}

func isMigrated(translated *corev1.PersistentVolume) bool {
	return translated.Spec.CSI != nil && slices.Contains(migratedDrivers, translated.Spec.CSI.Driver)
}
