# Required: aws.
cloudProvider: ""
# Required. Marks the cloud resources that this cluster owns, so it must be
# unique in the cloud account and must never change.
clusterName: ""
# The text of the cloud's config file. It is stored in a Secret.
cloudConfig: ""

# Also serve Services that have no loadBalancerClass. Turn the vendor's service
# controller off first.
defaultLoadBalancer: false

# What balancers probe. Under externalTrafficPolicy: Local they use the
# Service's healthCheckNodePort, with the same timing.
probe:
  # Where kube-proxy serves its health.
  port: 10256
  path: /healthz
  # Zero is the fastest that the cloud allows.
  interval: 0s
  healthyThreshold: 0
  unhealthyThreshold: 0

# The longest that a node's drain waits for balancers and open flows.
drainTimeout: 90s
# The share of a balancer's nodes that must stay healthy for a cordoned node to leave.
floorPercent: 50
# Further signals that count as a cordon: taint keys, and labels as key or key=value.
drainTaints: []
drainLabels: []

image:
  repository: lameduck
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

controller:
  replicas: 2
  # For workload identity, such as eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}
  env: []
  extraArgs: []
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []

agent:
  # Without the agent, nodes leave through the cloud's API alone, and every
  # drain lasts until drainTimeout.
  enabled: true
  # A free port on every node. Redirected probes arrive on it, so a host
  # firewall must admit it.
  port: 10356
  extraArgs: []
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  # The agent must outlast every taint that announces a departure.
  tolerations:
    - operator: Exists
