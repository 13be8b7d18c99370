package bench

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller"
)

const (
	// imagesPerNode is the most that a kubelet reports by default.
	imagesPerNode       = 50
	endpointsPerService = 10
)

// createNode makes a Node as large as a kubelet's. The API server adds its managedFields.
// It bears the controller's marks, as it would some time after an install.
func (c *cluster) createNode(ctx context.Context, m machine) error {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(m.node)))
	resources := corev1.ResourceList{}
	for name, amount := range map[corev1.ResourceName]string{
		"cpu": "8", "memory": "32386544Ki", "pods": "110", "ephemeral-storage": "104845292Ki", "hugepages-1Gi": "0", "hugepages-2Mi": "0",
	} {
		resources[name] = resource.MustParse(amount)
	}
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason, message string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: reason, Message: message, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: m.node,
			Labels: map[string]string{
				corev1.LabelHostname: m.node, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
				corev1.LabelTopologyRegion: m.Region, corev1.LabelTopologyZone: m.Zone, corev1.LabelInstanceTypeStable: "general.2xlarge",
				"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", corev1.LabelInstanceType: "general.2xlarge",
				corev1.LabelFailureDomainBetaRegion: m.Region, corev1.LabelFailureDomainBetaZone: m.Zone,
				"example.com/node-pool": "general", "example.com/capacity-type": "on-demand", "topology.csi.example.com/zone": m.Zone,
			},
			Annotations: map[string]string{
				healthprobe.AutoscalerDelayAnnotation:                    servicecontroller.DefaultOptions().DrainTimeout.String(),
				"node.alpha.kubernetes.io/ttl":                           "0",
				"alpha.kubernetes.io/provided-node-ip":                   m.address.String(),
				"volumes.kubernetes.io/controller-managed-attach-detach": "true",
				"csi.volume.kubernetes.io/nodeid":                        fmt.Sprintf(`{"csi.example.com":%q}`, m.ProviderID),
			},
		},
		Spec: corev1.NodeSpec{ProviderID: m.ProviderID},
		Status: corev1.NodeStatus{
			Capacity: resources, Allocatable: resources,
			Addresses: []corev1.NodeAddress{
				// The first is where the controller would probe a node, which must not leave this machine.
				{Type: corev1.NodeInternalIP, Address: "127.0.0.1"},
				{Type: corev1.NodeInternalIP, Address: m.address.String()},
				{Type: corev1.NodeInternalDNS, Address: m.node + ".compute.invalid"},
				{Type: corev1.NodeHostName, Address: m.node},
			},
			Conditions: []corev1.NodeCondition{
				condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
				condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
				condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
				condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status"),
				condition(healthprobe.ConditionDrained, corev1.ConditionFalse, healthprobe.ReasonServing, "No signal says that the node is leaving."),
			},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			NodeInfo: corev1.NodeSystemInfo{
				MachineID: id[:32], SystemUUID: id[8:44], BootID: id[28:], KernelVersion: "6.12.0", OSImage: "Linux",
				ContainerRuntimeVersion: "containerd://2.1.0", KubeletVersion: "v1.37.0", OperatingSystem: "linux", Architecture: "amd64",
			},
		},
	}
	for i := range imagesPerNode {
		name := fmt.Sprintf("registry.example.com/platform/workload-%02d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name))), name + ":v1.2.3"}, SizeBytes: int64(i+1) << 24,
		})
	}
	_, err := c.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{FieldManager: "kubelet"})
	return err
}

func serviceName(i int) string { return fmt.Sprintf("service-%04d", i) }

// createService also makes its EndpointSlice, with pods on some of the machines.
func (c *cluster) createService(ctx context.Context, i int, machines []machine) error {
	name := serviceName(i)
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for j := range endpointsPerService {
		pod := i*endpointsPerService + j
		m := machines[pod%len(machines)]
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprintf("10.244.%d.%d", pod/256, pod%256)}, NodeName: &m.node, Zone: &m.Zone,
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("%s-%d", name, j)},
		})
	}
	if _, err := c.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(ctx, slice, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := c.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new("lameduck.dev/lb"),
			Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
		},
	}, metav1.CreateOptions{})
	return err
}
