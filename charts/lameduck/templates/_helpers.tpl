{{/* The prefix of every object's name: "lameduck" for a release of that name. */}}
{{- define "lameduck.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lameduck" .Release.Name) (contains "lameduck" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* The three below take the root and a component, as in (list $ "agent"). */}}
{{- define "lameduck.componentName" -}}
{{ include "lameduck.name" (first .) }}-{{ last . }}
{{- end -}}

{{- define "lameduck.selector" -}}
app.kubernetes.io/name: lameduck
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "lameduck.labels" -}}
{{- $root := first . -}}
{{ include "lameduck.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "lameduck.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* Where a component's pods run. Takes the same list. */}}
{{- define "lameduck.placement" -}}
{{- $values := get (first .).Values (last .) -}}
serviceAccountName: {{ include "lameduck.componentName" . }}
priorityClassName: {{ $values.priorityClassName | quote }}
nodeSelector: {{- toYaml $values.nodeSelector | nindent 2 }}
tolerations: {{- toYaml $values.tolerations | nindent 2 }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Binds a component's account to its ClusterRole and Role. Takes the same list. */}}
{{- define "lameduck.bindings" -}}
{{- $component := . -}}
{{- $name := include "lameduck.componentName" . -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq . "Role" }}
  namespace: {{ $namespace | quote }}
  {{- end }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $namespace | quote }}
{{- end }}
{{- end -}}

{{/* These two give "true" or nothing. */}}
{{- define "lameduck.rollouts" -}}
{{- $enabled := (.Values.rollouts).enabled -}}
{{- if ternary .Values.holds.evictions $enabled (kindIs "invalid" $enabled) }}true{{ end -}}
{{- end -}}

{{- define "lameduck.webhooks" -}}
{{- if or .Values.holds.evictions (include "lameduck.rollouts" .) }}true{{ end -}}
{{- end -}}

{{/* What every webhook configuration starts with. */}}
{{- define "lameduck.webhookMetadata" -}}
{{- $component := list . "webhook" -}}
{{- $name := include "lameduck.componentName" $component -}}
name: {{ $name }}
labels: {{- include "lameduck.labels" $component | nindent 2 }}
annotations:
  # AKS would otherwise edit the selectors.
  admissions.enforcer/disabled: "true"
  {{- if .Values.webhook.certManager }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
{{- end -}}

{{/* What every webhook starts with. Takes the root and a path. No caBundle is
rendered, so that the one added in the cluster is no difference. */}}
{{- define "lameduck.webhook" -}}
{{- $root := first . -}}
name: {{ last . }}.lameduck.dev
admissionReviewVersions: [v1]
failurePolicy: Ignore
timeoutSeconds: 3
clientConfig:
  service: {namespace: {{ $root.Release.Namespace | quote }}, name: {{ include "lameduck.componentName" (list $root "webhook") }}, path: /{{ last . }}}
{{- end -}}

{{/* Gives "true" or nothing. Values saved by an earlier release lack the key. */}}
{{- define "lameduck.podNetworkCheck" -}}
{{- if dig "podNetworkCheck" true .Values.agent }}true{{ end -}}
{{- end -}}
