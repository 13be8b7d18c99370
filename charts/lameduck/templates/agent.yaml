{{- if .Values.agent.enabled }}
{{- $component := list . "agent" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "lameduck.componentName" $component }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lameduck.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lameduck.selector" $component | nindent 6 }}
  updateStrategy:
    # A serving node does not miss its agent, so many can restart at once.
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels: {{- include "lameduck.labels" $component | nindent 8 }}
      annotations:
        # cluster-autoscaler would evict the agent just when the node needs it.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      {{- include "lameduck.placement" $component | nindent 6 }}
      hostNetwork: true
      containers:
        - name: agent
          {{- include "lameduck.image" . | nindent 10 }}
          command: [/node-health-agent]
          args:
            - --node-name=$(NODE_NAME)
            - {{ print "--port=" .Values.agent.port | quote }}
            - {{ print "--kube-proxy-port=" .Values.probe.port | quote }}
            - {{ print "--lease-namespace=" .Release.Namespace | quote }}
            - {{ print "--notices=" .Values.agent.notices | quote }}
            {{- with .Values.agent.vipProbePorts }}
            - {{ print "--vip-probe-ports=" . | quote }}
            {{- end }}
            {{- with .Values.agent.metadataEndpoint }}
            - {{ print "--metadata-endpoint=" . | quote }}
            {{- end }}
            {{- if eq .Values.cloudProvider "none" }}
            - --act-alone={{ get (dict "auto" "except-aws" "label" "never") .Values.drainOnly.method | default "always" }}
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: health
              containerPort: {{ .Values.agent.port }}
          # Never /healthz, which fails by design on a leaving node.
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          securityContext:
            # An added capability reaches only root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN]
{{- end }}
