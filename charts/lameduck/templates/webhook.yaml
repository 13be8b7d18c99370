{{- if .Values.holds.evictions }}
{{- $component := list . "webhook" }}
{{- $name := include "lameduck.componentName" $component }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
spec:
  selector: {{- include "lameduck.selector" (list . "controller") | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# No caBundle is rendered, so that the one added in the cluster is no difference.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
  annotations:
    # AKS would otherwise edit the selectors.
    admissions.enforcer/disabled: "true"
    {{- if .Values.webhook.certManager }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  {{- range $path := list "evictions" "nodes" }}
  - name: {{ $path }}.lameduck.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {namespace: {{ $.Release.Namespace | quote }}, name: {{ $name }}, path: /{{ $path }}}
    {{- if eq $path "evictions" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    {{- else }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
    matchConditions:
      - name: cordoned-or-tainted
        expression: >-
          object.spec.?unschedulable.orValue(false) && !oldObject.spec.?unschedulable.orValue(false) ||
          object.spec.?taints.orValue([]).exists(t, !oldObject.spec.?taints.orValue([]).exists(o, o.key == t.key))
    {{- end }}
  {{- end }}
{{- if .Values.webhook.certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
spec:
  secretName: {{ $name }}-issued
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {name: {{ $name }}}
{{- end }}
{{- end }}
