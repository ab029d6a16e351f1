package trace_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/trace"
)

type world = *demo.World

func wayOut(t *testing.T, transport http.RoundTripper, destination, source string) trace.Trace {
	t.Helper()
	question, err := trace.ParseQuestion(destination, source)
	if err != nil {
		t.Fatal(err)
	}
	d := demotest.Doctor(t, transport, snapshot.Intent{})
	d.Health = 0
	diagnosis, err := d.Examine(t.Context(), doctor.Options{Question: &question})
	if err != nil {
		t.Fatal(err)
	}
	path, err := trace.Egress(diagnosis, question)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func hub(w world) { w.UseHub() }

func allowing(rule arm.FirewallRule) func(world) {
	return func(w world) { w.UseHub().AddRules(w.Hub.Policy, 300, "Allow", rule) }
}

func storage(change func(world, *arm.GuardedService)) func(world) {
	return func(w world) { change(w, w.AddStorage()) }
}

func vault(w world, rules arm.AccessRules) {
	service := &arm.GuardedService{Resource: arm.Resource{ID: demo.Group.Provider("Microsoft.KeyVault/vaults/kv-shop"), Location: "westeurope"}}
	service.Rules, service.Rules.Default = rules, "Deny"
	w.Put(service.ID, service)
}

// onlyHTTPS lets the shop's pods call port 443 of any address, and nothing else.
func onlyHTTPS(w world) {
	w.Cluster.Network.Policy = "azure"
	w.Add(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "way-out"}, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "storefront"}},
		Egress: []networkingv1.NetworkPolicyEgressRule{{
			To:    []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: "0.0.0.0/0"}}},
			Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(443))}}}}}})
}

// virtualWAN moves the firewall into a Virtual WAN hub, and takes the route table away.
func virtualWAN(takesDefaultRoute bool) func(world) {
	return func(w world) {
		firewall, hub := w.UseHub().Firewall, demo.HubGroup.Provider("Microsoft.Network/virtualHubs/vhub")
		w.Subnet("nodes").RouteTable.ID = ""
		w.VNet.Peerings[0].Props.Remote.ID = "/subscriptions/theirs/resourceGroups/RG_vhub_1/providers/Microsoft.Network/virtualNetworks/HV_vhub_1"
		firewall.Cards, firewall.Hub.ID, firewall.HubAddresses.Private = nil, hub, "10.99.0.132"
		firewall.HubAddresses.Public.Addresses = []arm.HubAddress{{Address: "203.0.113.30"}}
		connection := &arm.HubConnection{Resource: arm.Resource{ID: hub.Child("hubVirtualNetworkConnections", "shop")}}
		connection.Properties.VNet.ID, connection.Properties.TakesDefaultRoute = w.VNet.ID, takesDefaultRoute
		intent := &arm.HubRouting{Resource: arm.Resource{ID: hub.Child("routingIntent", "intent")}}
		intent.Properties.Policies = []arm.HubRoute{{Name: "PublicTraffic", Destinations: []string{"Internet"}, NextHop: firewall.ID}}
		w.Put(connection.ID, connection)
		w.Put(intent.ID, intent)
	}
}

func resolver(w world) {
	subnet := demo.AddSubnet(w.UseHub().VNet, "inbound", "10.99.2.0/28")
	subnet.Delegations = []arm.Part[arm.Delegation]{{Props: arm.Delegation{Service: "Microsoft.Network/dnsResolvers"}}}
	w.AddStorage()
	w.Link(demo.BlobZone, w.Hub.VNet)
}

func TestTheWayOut(t *testing.T) {
	const partner, blob, keys = "https://api.partner.example.com", "https://" + demo.StorageHost, "https://kv-shop.vault.azure.net"
	for name, c := range map[string]struct {
		change       func(world)
		to, from     string
		state        trace.State
		hop, mention string
	}{
		"a wildcard":             {hub, partner, "", trace.OK, "Source", "203.0.113.21"},
		"a wildcard's apex":      {hub, "partner.example.com", "", trace.Broken, "Firewall", "no rule of firewall afw-hub"},
		"another port":           {hub, "api.partner.example.com:5432", "", trace.Broken, "Firewall", "port 5432"},
		"an address has no name": {allowing(demo.ByName("all", "*")), "https://198.51.100.9", "", trace.Broken, "Firewall", "198.51.100.9"},
		"a span of addresses":    {allowing(demo.ByAddress("db", "5000-6000", "198.51.100.8-198.51.100.11")), "198.51.100.9:5432", "", trace.OK, "Firewall", "rule db"},
		"a name, and a rule by address": {
			allowing(demo.ByAddress("db", "5432", "198.51.100.0/24")), "db.example.com:5432", "", trace.Broken, "Firewall", "unless its address is in rule db"},
		"inside a service tag":  {allowing(demo.ByAddress("sql", "1433", "Sql.WestEurope")), "192.0.2.5:1433", "", trace.OK, "Firewall", "rule sql"},
		"outside a service tag": {allowing(demo.ByAddress("sql", "1433", "Sql.WestEurope")), "192.0.2.77:1433", "", trace.Broken, "Firewall", "no rule"},
		"only a tag could match": {func(w world) { w.UseHub().AKS.NameTags = []string{"AzureKubernetesService"} },
			"https://ghcr.example", "", trace.Unknown, "Firewall", "does not publish"},
		"an IP group": {func(w world) {
			group := &arm.IPGroup{Resource: arm.Resource{ID: demo.HubGroup.Provider("Microsoft.Network/ipGroups/spokes")}}
			group.Properties.Addresses = []string{"10.40.0.0/16", "10.41.0.0/16"}
			w.Put(group.ID, group)
			rule := demo.ByName("git", "git.example.com")
			rule.Sources, rule.SourceGroups = nil, []arm.ID{group.ID}
			allowing(rule)(w)
		}, "git.example.com", "", trace.OK, "Firewall", "rule git"},
		"a NAT gateway behind the firewall": {func(w world) {
			gateway := &arm.NATGateway{Resource: arm.Resource{ID: demo.HubGroup.Provider("Microsoft.Network/natGateways/ng")}}
			gateway.Properties.IPs = []arm.Ref{{ID: w.AddIP(demo.HubGroup, "pip-nat", "203.0.113.99").ID}}
			w.Put(gateway.ID, gateway)
			w.UseHub().VNet.Subnets[0].NATGateway.ID = gateway.ID
		}, partner, "", trace.OK, "Source", "sees pip-nat (203.0.113.99)"},
		"another maker's appliance": {func(w world) { w.UseHub().VNet.Subnets[0].Name = "appliances" }, partner, "", trace.Unknown, "Firewall", "no Azure Firewall"},
		"BGP": {func(w world) {
			hub(w)
			w.Subnet("nodes").RouteTable.ID, w.VNet.Peerings[0].Props.RemoteGateways = "", true
		}, partner, "", trace.Unknown, "Route", "BGP"},
		"Virtual WAN":              {virtualWAN(true), partner, "", trace.OK, "Source", "203.0.113.30"},
		"Virtual WAN denies":       {virtualWAN(true), "other.example.com", "", trace.Broken, "Firewall", "afw-hub"},
		"Virtual WAN, not secured": {virtualWAN(false), "other.example.com", "", trace.Unknown, "Route", "BGP"},
		"no such private network":  {func(world) {}, "172.20.0.5:443", "", trace.Broken, "Route", "no route"},

		"a private endpoint":   {storage(func(w world, _ *arm.GuardedService) { hub(w); w.Link(demo.BlobZone, w.VNet) }), blob, "shop", trace.OK, "DNS", demo.StorageAddress},
		"unlinked, and closed": {storage(func(world, *arm.GuardedService) {}), blob, "", trace.Broken, "DNS", "not linked"},
		"unlinked, and open": {
			storage(func(_ world, account *arm.GuardedService) { account.PublicAccess = "" }), blob, "", trace.Warning, "DNS", "public address"},
		"a private resolver": {func(w world) { resolver(w); w.VNet.DHCP.DNSServers = []string{"10.99.2.4"} }, blob, "", trace.OK, "DNS", "private resolver"},
		"a forwarding rule": {func(w world) {
			resolver(w)
			ruleset := demo.HubGroup.Provider("Microsoft.Network/dnsForwardingRulesets/spokes")
			rule := &arm.ForwardingRule{Resource: arm.Resource{ID: ruleset.Child("forwardingRules", "blob")}}
			rule.Properties.Domain, rule.Properties.Servers = "blob.core.windows.net.", []arm.DNSServer{{Address: "10.99.2.4"}}
			w.Put(ruleset, arm.Resource{ID: ruleset})
			w.Put(rule.ID, rule)
			w.Link(ruleset, w.VNet)
		}, blob, "", trace.OK, "DNS", "ruleset spokes"},
		"CoreDNS forwards for pods": {func(w world) {
			resolver(w)
			w.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns-custom"},
				Data: map[string]string{"blob.server": "blob.core.windows.net:53 {\n  forward . 10.99.2.4\n}"}})
		}, blob, "shop", trace.OK, "DNS", "blob.server"},
		"a server on a machine": {func(w world) { resolver(w); w.VNet.DHCP.DNSServers = []string{"10.40.9.4"} }, blob, "", trace.Unknown, "DNS", "10.40.9.4"},
		"a zone's wildcard": {func(w world) {
			zone := demo.NetworkGroup.Provider("Microsoft.Network/privateDnsZones/corp.example")
			w.AddRecord(zone, "*", "10.42.0.9")
			w.Link(zone, w.VNet)
		}, "wiki.eu.corp.example", "", trace.OK, "DNS", "10.42.0.9"},

		"a vault lists one of two addresses": {func(w world) {
			allowing(demo.ByAddress("vaults", "443", "AzureKeyVault"))(w)
			vault(w, arm.AccessRules{Addresses: []arm.Word{{Value: "203.0.113.20"}}})
		}, keys, "", trace.Broken, "Target", "does not list 203.0.113.21"},
		"a service endpoint passes the firewall by": {func(w world) {
			hub(w)
			w.Subnet("nodes").ServiceEndpoints = []arm.ServiceEndpoint{{Service: "Microsoft.KeyVault"}}
			vault(w, arm.AccessRules{Subnets: []arm.Ref{{ID: w.Subnet("nodes").ID}}})
		}, keys, "", trace.OK, "Route", "service endpoint"},
		"storage ignores addresses of its region": {storage(func(_ world, account *arm.GuardedService) {
			account.PublicAccess, account.Rules = "", arm.AccessRules{Default: "Deny", Addresses: []arm.Word{{Value: "203.0.113.7"}}}
		}), blob, "", trace.Broken, "Target", "region"},
		"someone else's vault": {func(world) {}, keys, "", trace.Unknown, "Target", "not known"},

		"a policy forgets DNS":     {onlyHTTPS, partner, "shop", trace.Broken, "Policy", "UDP port 53"},
		"an address needs no DNS":  {onlyHTTPS, "198.51.100.9:443", "shop/storefront-0", trace.OK, "Policy", "way-out allows"},
		"it selects another pod":   {onlyHTTPS, partner, "shop/api-0", trace.OK, "Policy", "no NetworkPolicy"},
		"nothing enforces it":      {func(w world) { onlyHTTPS(w); w.Cluster.Network.Policy = "" }, partner, "shop", trace.OK, "Pod", "nodes"},
		"the API server, no name":  {hub, "https://kubernetes.default.svc", "shop", trace.Broken, "Firewall", "no name in the handshake"},
		"the API server, its name": {hub, "https://10.0.0.1", "kube-system", trace.OK, "Firewall", "rule aks"},
		"a Service":                {func(world) {}, "http://blog.blog.svc.cluster.local", "shop", trace.OK, "Target", "port 8080"},
		"an isolated Service":      {func(w world) { w.Isolate("blog") }, "http://blog.blog.svc", "shop", trace.Broken, "Policy", "only-neighbours"},
	} {
		t.Run(name, func(t *testing.T) {
			w := demo.New()
			c.change(w)
			path := wayOut(t, w, c.to, c.from)
			says := func(hop trace.Hop) bool {
				return hop.Name == c.hop && strings.Contains(hop.Detail, c.mention) && (hop.State == c.state || c.state == trace.OK)
			}
			if path.State != c.state || !slices.ContainsFunc(path.Hops, says) {
				t.Errorf("want %s, with %q at %s; got %s: %+v", c.state, c.mention, c.hop, path.State, path.Hops)
			}
		})
	}
}

func TestABrokenWayOutLeadsToItsFindingOrToARule(t *testing.T) {
	w, _ := demotest.Scenario(t, "firewall-blocks")
	if cause, _ := wayOut(t, w, "registry.example.com", "").Cause(); cause.Check != "outbound-firewall-blocks" {
		t.Errorf("the cause is %q", cause.Check)
	}
	other := wayOut(t, w, "db.example.com:5432", "")
	if _, found := other.Cause(); found || !strings.Contains(other.Snippet, "--destination-ports 5432 --destination-fqdns db.example.com") {
		t.Errorf("the snippet is %q", other.Snippet)
	}
}

// timed makes each request to Azure take a second, and lists them.
func timed(w world) (http.RoundTripper, *[]string) {
	var mu sync.Mutex
	var paths []string
	return demotest.Transport(func(r *http.Request) (*http.Response, error) {
		if !strings.HasPrefix(r.URL.Path, "/api") {
			time.Sleep(time.Second)
			mu.Lock()
			paths = append(paths, r.URL.Path)
			mu.Unlock()
		}
		return w.RoundTrip(r)
	}), &paths
}

func TestAHubTakesAtMostSevenRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := demotest.Scenario(t, "zone-unlinked")
		w.Link(demo.BlobZone, w.VNet)
		rule := demo.ByAddress("tagged", "443", "AzureCloud")
		rule.Sources, rule.SourceGroups = nil, []arm.ID{demo.HubGroup.Provider("Microsoft.Network/ipGroups/spokes")}
		w.Hub.AddRules(w.Hub.Parent, 100, "Allow", rule)
		w.Hub.AddRules(w.Hub.Policy, 110, "Allow", demo.ByAddress("by-address", "443", "198.51.100.9"))
		transport, paths := timed(w)
		started := time.Now()
		path := wayOut(t, transport, "198.51.100.9:443", "")
		if took := time.Since(started); took > 7*time.Second || path.State != trace.OK {
			t.Errorf("it took %s, and is %s: %s", took, path.State, strings.Join(*paths, "\n"))
		}
		if asked := fmt.Sprint(*paths); !strings.Contains(asked, "ipGroups/spokes") || strings.Contains(asked, "serviceTags") {
			t.Errorf("a tag that decides nothing was read, or the group was not: %s", asked)
		}
	})
}

func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"https://u:p@a.example:8443/x?y", "10.0.0.1:443", "udp://[::1]:53", "a.b.svc", "999.1.1.1", "tcp://a.b", "$(id).example"} {
		f.Add(seed, "shop/deploy/api")
	}
	w, _ := demotest.Scenario(f, "zone-unlinked")
	d := demotest.Examine(f, demotest.Doctor(f, w, snapshot.Intent{}))
	f.Fuzz(func(t *testing.T, destination, source string) {
		question, err := trace.ParseQuestion(destination, source)
		if err != nil {
			return
		}
		if path, _ := trace.Egress(d, question); len(path.Hops) == 0 || strings.ContainsAny(question.To.Host, "/@ \n$") {
			t.Errorf("%q gives host %q and hops %v", destination, question.To.Host, path.Hops)
		}
	})
}
