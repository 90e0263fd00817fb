{{- /* Each role, and who has it. A namespaced one is given only in the cluster's namespaces. If it
lists none, the role is given everywhere, or if it has onlyIfListed, nowhere. */}}
{{- define "muster.roles" -}}
# Other schedulers' Pods take room, whatever their namespace.
watch:
  services: [bind, observe]
  rules:
    - {apiGroups: [""], resources: [pods, nodes, services, persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
    - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
    - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses], verbs: [get, list, watch]}
    - {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [list, watch]}
    - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
    - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [get, list, watch]}
    - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
    # Only a PodGroup's owner says whether Muster should admit it.
    - {apiGroups: [kubeflow.org], resources: [pytorchjobs, mpijobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs], verbs: [list, watch]}
    - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
    - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch]}
    - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
cluster:
  services: [bind]
  rules:
    # A volume that exists is bound to a claim by naming the claim in it.
    - {apiGroups: [""], resources: [persistentvolumes], verbs: [update]}
    # Later versions of Kubernetes ask for this beside resourceclaims/status, to change an allocation.
    - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update]}
    - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
# observe serves them, and bind keeps the last output of a Pod that it deletes.
logs:
  services: [bind, observe]
  namespaced: true
  rules:
    - {apiGroups: [""], resources: [pods/log], verbs: [get]}
    # Only a kubelet's Events tell a long pull from a start that has stalled.
    - {apiGroups: [""], resources: [events], verbs: [list]}
# Whoever can submit chooses what these Pods mount, and which account they run as.
create:
  services: [bind]
  namespaced: true
  onlyIfListed: true
  rules:
    - {apiGroups: [""], resources: [pods, services], verbs: [create]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create]}
write:
  services: [bind]
  namespaced: true
  rules:
    - {apiGroups: [""], resources: [pods, services], verbs: [delete]}
    - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
    # Patching takes a Job's tracking finalizer off a Pod that Muster stops, and marks a running Pod that it takes in again.
    - {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [delete]}
    - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
    # A Pod's extended resources need a claim on a node that has them only as devices. It is deleted if the start is undone.
    - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, patch, delete]}
    - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update]}
    - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups/status], verbs: [patch]}
    - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups/status], verbs: [patch]}
    # Volcano's CRD may have no status subresource, and then its status is patched on the object.
    - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
    # A RayJob whose head is stopped is told to begin again.
    - {apiGroups: [ray.io], resources: [rayjobs/status], verbs: [patch]}
    {{- if include "muster.slurm" . }}
    # A Job does not outlive its allocation.
    - {apiGroups: [batch], resources: [jobs], verbs: [delete]}
    {{- end }}
{{- end }}

{{- with $home := include "muster.home" . | fromYaml }}
{{- $name := include "muster.name" $ }}
{{- range list "bind" "observe" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
{{- end }}

{{- range $suffix, $role := include "muster.roles" $ | fromYaml }}
{{- /* Releases of one name in two namespaces must not share a ClusterRole. */}}
{{- $roleName := printf "%s:%s:%s" $.Release.Namespace $name $suffix | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $roleName }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
rules: {{- toYaml $role.rules | nindent 2 }}
{{- $unlisted := empty $role.onlyIfListed | ternary (list "") (list) }}
{{- range $namespace := and $role.namespaced $home.kubernetes.namespaces | default $unlisted }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $roleName }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $roleName }}}
subjects:
  {{- range $role.services }}
  - {kind: ServiceAccount, name: {{ $name }}-{{ . }}, namespace: {{ $.Release.Namespace | quote }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
