{{- if .Values.podGroupCRD }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  labels: {{- include "muster.labels" . | nindent 4 }}
  annotations:
    {{- /* Deleting it would delete every PodGroup. */}}
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Min, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A gang of the Pods whose label scheduling.x-k8s.io/pod-group has this name.
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer, format: int32, minimum: 1, description: How many Pods must start together.}
                minResources:
                  type: object
                  description: Accepted for manifests that were written for scheduler-plugins.
                  additionalProperties: {x-kubernetes-int-or-string: true}
                scheduleTimeoutSeconds: {type: integer, format: int32, minimum: 0, description: How long the gang may wait before it fails.}
                schedulingTimeoutSeconds: {type: integer, format: int32, minimum: 0, description: Another spelling of scheduleTimeoutSeconds.}
            status:
              type: object
              properties:
                phase: {type: string}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time}
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
{{- end }}
