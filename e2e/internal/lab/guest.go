package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const (
	guestPoll = 250 * time.Millisecond
	// guestProtocol is how Google's guest agent tells its own routes from others.
	guestProtocol = 66
)

// followForwardedIPs stands in for Google's guest agent. It makes each balancer's
// address local by a route, so no interface has the address, and only a listener
// on the wildcard address gets the probes that are sent to it.
func followForwardedIPs(ctx context.Context) {
	var routed []netip.Addr
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		addresses, err := forwardedIPs(ctx)
		if err == nil && !slices.Equal(addresses, routed) {
			err = setLocalRoutes(addresses)
		}
		if err != nil {
			log.Printf("following the forwarded IPs: %v", err)
			return
		}
		routed = addresses
	}, guestPoll)
}

func forwardedIPs(ctx context.Context) ([]netip.Addr, error) {
	url := "http://" + metadataAddress.String() + sim.ForwardedIPsPath + "?recursive=true"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	var addresses []netip.Addr
	err = json.NewDecoder(response.Body).Decode(&addresses)
	return addresses, err
}

func setLocalRoutes(wanted []netip.Addr) error {
	link, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	route := netlink.Route{
		LinkIndex: link.Attrs().Index, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL,
		Scope: netlink.SCOPE_HOST, Protocol: guestProtocol,
	}
	present, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &route, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return err
	}
	for _, old := range present {
		if address, _ := netip.AddrFromSlice(old.Dst.IP.To4()); !slices.Contains(wanted, address) {
			err = errors.Join(err, netlink.RouteDel(&old))
		}
	}
	for _, address := range wanted {
		route.Dst = netlink.NewIPNet(address.AsSlice())
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	return err
}
