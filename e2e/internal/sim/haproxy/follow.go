package haproxy

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	followInterval = 200 * time.Millisecond
	statusTimeout  = 2 * time.Second
)

// Run keeps HAProxy in step with the Services and the machines until ctx ends.
// It gives the addresses to the network namespace that it runs in.
func (s *Site) Run(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", s.options.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := claim(s.options.Addresses); err != nil {
		return fmt.Errorf("taking the addresses %s: %w", s.options.Addresses, err)
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	lister := factory.Core().V1().Services().Lister()
	factory.Start(ctx.Done())
	defer s.daemon.stop()

	err = wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (bool, error) {
		services, err := lister.List(labels.Everything())
		if err != nil {
			return false, err
		}
		addresses, err := s.configure(ctx, services)
		for service, address := range addresses {
			if err := publish(ctx, client, service, address); err != nil {
				log.Printf("Will try again to give Service %s/%s its address: %v", service.Namespace, service.Name, err)
			}
		}
		return false, err
	})
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// claim makes every address of the range local.
func claim(addresses netip.Prefix) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.AddrReplace(loopback, &netlink.Addr{IPNet: &net.IPNet{
		IP: addresses.Addr().AsSlice(), Mask: net.CIDRMask(addresses.Bits(), addresses.Addr().BitLen()),
	}})
}

// configure returns the address on which HAProxy now serves each Service.
func (s *Site) configure(ctx context.Context, services []*corev1.Service) (map[*corev1.Service]netip.Addr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return nil, s.broken
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var balancers []balancer
	addresses := map[*corev1.Service]netip.Addr{}
	for _, service := range services {
		b := balancerFor(service)
		if len(b.proxies) == 0 {
			continue
		}
		// With the range used up, a Service stays pending.
		if b.address = addressFor(b.service, slices.Concat(s.balancers, balancers), s.options.Addresses); b.address.IsValid() {
			balancers, addresses[service] = append(balancers, b), b.address
		}
	}
	if err := s.daemon.apply(ctx, balancers, s.launched); err != nil {
		return nil, fmt.Errorf("running HAProxy: %w", err)
	}
	s.balancers, s.machines = balancers, s.launched
	return addresses, nil
}

// addressFor returns the address that the Service has, or else the first free one.
func addressFor(service string, others []balancer, addresses netip.Prefix) netip.Addr {
	if i := slices.IndexFunc(others, func(b balancer) bool { return b.service == service }); i >= 0 {
		return others[i].address
	}
	// The first and the last address of a range are no host's.
	for address := addresses.Addr().Next(); addresses.Contains(address.Next()); address = address.Next() {
		if !slices.ContainsFunc(others, func(b balancer) bool { return b.address == address }) {
			return address
		}
	}
	return netip.Addr{}
}

func publish(ctx context.Context, client kubernetes.Interface, service *corev1.Service, address netip.Addr) error {
	ingress := []corev1.LoadBalancerIngress{{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeProxy)}}
	if equality.Semantic.DeepEqual(service.Status.LoadBalancer.Ingress, ingress) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = ingress
	_, err := client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}
