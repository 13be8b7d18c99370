package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

// The collections, as paths within the API.
const (
	gcpProject   = "projects/" + gcpsim.Project
	gcpRegion    = gcpProject + "/regions/" + gcpsim.Region
	gcpAddresses = gcpRegion + "/addresses"
	gcpRules     = gcpRegion + "/forwardingRules"
	gcpServices  = gcpRegion + "/backendServices"
	gcpChecks    = gcpRegion + "/healthChecks"
	gcpFirewalls = gcpProject + "/global/firewalls"
	gcpGroups    = gcpProject + "/zones/" + gcpsim.ZoneA + "/networkEndpointGroups"
	gcpNetwork   = gcpProject + "/global/networks/" + gcpsim.Network
)

var (
	chosenByGCP = regexp.MustCompile(`"(id|creationTimestamp|fingerprint)":"[^"]*"`)
	errNotFound = errors.New("not found")
)

type gcpConsole struct{ Account }

// GCP knows only the zone in which the simulator launches machines.
func GCP(account Account) (Console, error) { return gcpConsole{account}, nil }

// gcpAnswer has the fields that are read, of any answer.
type gcpAnswer struct {
	Name, SelfLink, Fingerprint, Status string
	Error                               json.RawMessage
	NetworkEndpoint                     struct{ Instance string }
	Items                               []json.RawMessage
	NextPageToken                       string
}

func withinAPI(link string) string { return link[max(0, strings.Index(link, "projects/")):] }

func (c gcpConsole) call(ctx context.Context, method, target, body string) (answer gcpAnswer, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+"/compute/v1/"+target, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+gcpsim.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.Client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = fmt.Errorf("%s %s: %w: %s", method, target, errNotFound, answer.Error)
	case answer.Error != nil:
		err = fmt.Errorf("%s %s: %s", method, target, answer.Error)
	}
	return answer, err
}

// write returns a step that makes the request and waits for its operation.
func (c gcpConsole) write(method, target, body string) func(context.Context) error {
	return func(ctx context.Context) error {
		operation, err := c.call(ctx, method, target, body)
		for err == nil && operation.Status != "DONE" {
			operation, err = c.call(ctx, http.MethodPost, withinAPI(operation.SelfLink)+"/wait", "")
		}
		return err
	}
}

// each calls visit for every item on every page.
func (c gcpConsole) each(ctx context.Context, method, target string, visit func(gcpAnswer, json.RawMessage) error) error {
	for query := ""; ; {
		page, err := c.call(ctx, method, target+query, "")
		if err != nil {
			return err
		}
		for _, text := range page.Items {
			var item gcpAnswer
			if err := json.Unmarshal(text, &item); err != nil {
				return err
			}
			if err := visit(item, text); err != nil {
				return err
			}
		}
		if page.NextPageToken == "" {
			return nil
		}
		query = "?pageToken=" + url.QueryEscape(page.NextPageToken)
	}
}

func (c gcpConsole) Inventory(ctx context.Context) (Inventory, error) {
	inventory := Inventory{}
	for _, collection := range []string{gcpAddresses, gcpRules, gcpServices, gcpChecks, gcpFirewalls, gcpGroups} {
		if err := c.each(ctx, http.MethodGet, collection, func(item gcpAnswer, text json.RawMessage) error {
			name := path.Base(collection) + "/" + item.Name
			note(inventory, chosenByGCP, name, text)
			if collection != gcpGroups {
				return nil
			}
			err := c.each(ctx, http.MethodPost, gcpGroups+"/"+item.Name+"/listNetworkEndpoints", func(member gcpAnswer, _ json.RawMessage) error {
				note(inventory, chosenByGCP, name+" endpoint "+path.Base(member.NetworkEndpoint.Instance), member.NetworkEndpoint)
				return nil
			})
			if errors.Is(err, errNotFound) {
				return nil
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return inventory, nil
}

func (c gcpConsole) PlantLookAlikes(ctx context.Context) error {
	var planting errgroup.Group
	for _, l := range c.lookAlikes() {
		name := balancerName(cmp.Or(l.cluster, c.Cluster), l.uid)
		marks := l.marks("lameduck.dev/cluster", "lameduck.dev/service", "lameduck.dev/service-uid")
		marks["lameduck.dev/home"] = gcpsim.Project + "/" + gcpsim.Region
		description, _ := json.Marshal(marks) // Strings always encode.
		insert := func(collection, suffix, fields string, args ...any) func(context.Context) error {
			return c.write(http.MethodPost, collection, fmt.Sprintf(`{"name":%q,"description":%q,%s}`, name+suffix, description, fmt.Sprintf(fields, args...)))
		}
		for _, step := range []func(context.Context) error{
			insert(gcpAddresses, "-ipv4", `"addressType":"EXTERNAL"`),
			insert(gcpFirewalls, "-clients-ipv4", `"network":%q,"targetTags":["elsewhere"],"allowed":[{"IPProtocol":"tcp","ports":["80"]}]`, gcpNetwork),
			insert(gcpGroups, "-"+digest(gcpsim.NodeSubnet)[:8], `"networkEndpointType":"GCE_VM_IP","network":%q,"subnetwork":%q`,
				gcpNetwork, gcpRegion+"/subnetworks/"+gcpsim.NodeSubnet),
			inOrder(
				insert(gcpChecks, "", `"type":"HTTP","httpHealthCheck":{"port":10256}`),
				insert(gcpServices, "", `"protocol":"TCP","healthChecks":[%q]`, gcpChecks+"/"+name),
				insert(gcpRules, "-tcp-ipv4", `"ports":["80"],"backendService":%q`, gcpServices+"/"+name)),
		} {
			planting.Go(func() error { return step(ctx) })
		}
	}
	return planting.Wait()
}

func (c gcpConsole) Edits(uid string) []Damage {
	name := balancerName(c.Cluster, uid)
	return []Damage{
		{Name: "slows the probe", Do: c.write(http.MethodPatch, gcpChecks+"/"+name, `{"checkIntervalSec":30,"unhealthyThreshold":9}`)},
		{Name: "turns connection draining off", Do: func(ctx context.Context) error {
			service, err := c.call(ctx, http.MethodGet, gcpServices+"/"+name, "")
			if err != nil {
				return err
			}
			return c.write(http.MethodPatch, gcpServices+"/"+name, fmt.Sprintf(`{"fingerprint":%q,"connectionDraining":{"drainingTimeoutSec":0}}`, service.Fingerprint))(ctx)
		}},
		{Name: "opens every port", Do: c.write(http.MethodPatch, gcpFirewalls+"/"+name+"-clients-ipv4",
			`{"name":"`+name+`-clients-ipv4","allowed":[{"IPProtocol":"all"}]}`)},
	}
}

func (c gcpConsole) Deletions(uid string) []Damage {
	name := balancerName(c.Cluster, uid)
	remove := func(collection, suffix string) func(context.Context) error {
		return c.write(http.MethodDelete, collection+"/"+name+suffix, "")
	}
	return []Damage{
		{Name: "deletes the firewall rules for clients and probers", Do: inOrder(remove(gcpFirewalls, "-clients-ipv4"), remove(gcpFirewalls, "-probers-ipv4"))},
		{Name: "deletes the forwarding rule, the backend service, its health check and its endpoint group", Do: inOrder(
			remove(gcpRules, "-tcp-ipv4"), remove(gcpServices, ""), remove(gcpChecks, ""), remove(gcpGroups, "-"+digest(gcpsim.NodeSubnet)[:8]))},
		{Name: "deletes the forwarding rule and its address", LosesAddress: true, Do: inOrder(remove(gcpRules, "-tcp-ipv4"), remove(gcpAddresses, "-ipv4"))},
	}
}
