package healthprobe

const (
	// AutoscalerTaint is cluster-autoscaler's word that it will delete the machine.
	AutoscalerTaint = "ToBeDeletedByClusterAutoscaler"
	// AutoscalerDelayAnnotation makes cluster-autoscaler wait before it does. It
	// looks for the annotation before it taints, so every serving node bears it.
	// The value is the drain timeout, after which the agent removes it if no
	// controller has.
	AutoscalerDelayAnnotation = "delay-deletion.cluster-autoscaler.kubernetes.io/lameduck"
)
