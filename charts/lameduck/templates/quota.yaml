# GKE admits the system priority classes outside kube-system only under a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "lameduck.name" . }}-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" (list . "controller") | nindent 4 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
