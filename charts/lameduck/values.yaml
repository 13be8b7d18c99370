# Required: aws, gcp, azure, or none to only drain other people's balancers.
cloudProvider: ""
# Required with a cloud. Marks the resources that this cluster owns, so it must
# be unique in the cloud account and must never change.
clusterName: ""
# The text of the cloud's config file. It is stored in a Secret.
cloudConfig: ""
# Or a Secret of yours, in the release's namespace, that holds the file. Restart
# the controller after you change it.
cloudConfigSecret:
  name: ""
  key: cloud.conf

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

# What makes tools wait for a node's drain.
holds:
  # Hold pods and the eviction webhook: kubectl drain, Karpenter and the like.
  evictions: true
  # cluster-autoscaler's delay annotation.
  autoscaler: true
  # For hold pods. A request can keep one off a full node, so set it only to satisfy a quota.
  resources: {}

# Lets pods in namespaces labelled lameduck.dev/graceful-rollout=enabled outlive
# their balancer's reaction.
rollouts:
  # Null follows holds.evictions, since both need the webhooks.
  enabled: null

# Marks a crashed node's pods not ready within seconds. It needs the agent, and
# gives the controller the right to do so.
failover:
  enabled: false

webhook:
  port: 10250
  # Have cert-manager issue the certificate. Otherwise Lameduck makes its own.
  certManager: false

# Only with cloudProvider: none.
drainOnly:
  # probe, label, or auto: label on AWS nodes and probe on others.
  method: auto
  # How long the slowest balancer takes to follow a probe, and the exclusion label.
  probeReaction: 30s
  labelReaction: 2m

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
  # For workload identity on Azure: azure.workload.identity/use: "true".
  podLabels: {}
  env: []
  envFrom: []
  # For credentials in a file, such as a Google Cloud key. docs/config.md has an example.
  extraVolumes: []
  extraVolumeMounts: []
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
  # firewall must admit whoever it admits to the probe ports.
  port: 10356
  # Whose termination notices to watch for: aws, gcp, azure, off, or auto to go
  # by each Node's providerID.
  notices: auto
  # Empty means the cloud's own metadata service.
  metadataEndpoint: ""
  # Stop an old agent only once the new one has taken over its probes. On a full
  # node the scheduler preempts a pod to make room for both.
  overlapUpgrades: true
  # Keep a node out of the balancers until its pod network is ready.
  podNetworkCheck: true
  # Further checks that fail a node's probes. docs/checks.md has the fields.
  checks: []
  #  - name: node-dns
  #    tcp: {address: 169.254.20.10:53}
  # Serve probe.port where no kube-proxy does.
  bind:
    enabled: false
    # Must answer 200 for the node to be healthy, such as Cilium's
    # http://127.0.0.1:9879/healthz. Empty means always.
    upstreamURL: ""
  # On Google Cloud, the cluster's node port range, or "off". Empty means
  # 30000-32767. Probes of those ports are relayed from a balancer's address.
  vipProbePorts: ""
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
