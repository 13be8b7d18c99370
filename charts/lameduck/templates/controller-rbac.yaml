{{- $component := list . "controller" }}
{{- $name := include "lameduck.componentName" $component }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
  {{- with .Values.controller.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services, nodes]
    verbs: [get, list, watch]
  # Finalizers and verdicts go through the status too, so no spec can be changed.
  - apiGroups: [""]
    resources: [services/status, nodes/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # To tell a DaemonSet's endpoints from those that a drain moves.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To check who scrapes /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lameduck]
    verbs: [get, update]
{{- include "lameduck.bindings" $component }}
