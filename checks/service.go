package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

var servicePending = &Check{Doc{
	ID: "service-pending", Hop: Service, Title: "Every LoadBalancer Service has an address",
	Reads: "Each LoadBalancer Service's status, and its SyncLoadBalancerFailed events.",
	Means: "A Service has no address. It is info for its first five minutes, unless an event already says why. A failed change to a Service that has an address is info too.",
	Fix:   "By cause; otherwise advice, with the event decoded.",
}, func(p *Pass) {
	for _, service := range p.balanced(func(*snapshot.Service) bool { return true }) {
		event := snapshot.LastEvent(p.Events.Get(service.Namespace).Value, service.Name, "SyncLoadBalancerFailed", ensured)
		if event.Reason == ensured {
			event = snapshot.Event{}
		}
		if len(service.Addresses) > 0 {
			// Only the event tells, and the cloud provider repeats it every five minutes while it fails.
			if p.recent(event.Time, 10*time.Minute) {
				p.report(Finding{Subject: on(kube.Services, service.Meta), Detail: "change", Severity: Info, Evidence: []string{event.Message},
					Summary: "The last change to Service " + service.Key.String() + " did not reach the load balancer"})
			}
			continue
		}
		f := Finding{Subject: on(kube.Services, service.Meta), Severity: Error, Services: []snapshot.Key{service.Key},
			Summary:  "Service " + service.Key.String() + " has no address",
			Evidence: []string{"it was created " + text.Span(p.Since(service.Created)) + " ago", quoted("the cloud provider", event.Message)},
			Advice:   "See its events.", Snippet: kube.Services.Named(service.Namespace, service.Name).Kubectl(p.Context, "describe"),
			because: []effect{clusterStopped, noAddress(service.Key)}}
		if event.Message == "" || text.ContainsAny(event.Message, "AuthorizationFailed", "failed to get subnet") {
			f.because = append(f.because, balancerDenied)
		}
		f.because = append(f.because, balancerBroken)
		for _, known := range balancerFailures {
			if text.ContainsAny(event.Message, known.fragment) {
				f.Advice, f.Snippet = known.advice, ""
			}
		}
		if event.Message == "" && p.recent(service.Changed, 5*time.Minute) {
			f = f.pending("Service " + service.Key.String() + " is waiting for its address")
		}
		p.report(f)
	}
}}

const ensured = "EnsuredLoadBalancer"

var balancerFailures = []struct{ fragment, advice string }{
	{"AuthorizationFailed", "The cluster's identity lacked the right that the event names. A new role takes up to 60 minutes to work, and the cloud provider retries by itself."},
	{"failed to get subnet", "Check the internal-subnet annotation, and that the cluster's identity has Network Contributor on the virtual network."},
	{"consuming the DNS label", "Another Service has this DNS label. Choose another."},
	{"PublicIPCountLimitReached", "The subscription has no public IP left in this region. Raise the quota, or free one."},
	{"PublicIPAndLBSkuDoNotMatch", "The IP's SKU must be the load balancer's."},
	{"PrivateIPAddress", "Ask for a free address in the load balancer's subnet."},
	{"find public IP", "Check the IP's address, and the annotation that names its resource group."},
	{"RequestDisallowedByPolicy", "An Azure Policy forbids it. If it forbids public IPs, make the Service internal."},
}

var serviceIPUnusable = &Check{Doc{
	ID: "service-ip-unusable", Hop: Service, Title: "Each Service's static IP is usable",
	Reads: "The IP that a Service asks for and does not have, in the group that it names and across the subscription.",
	Means: "The IP is in a group that the cloud provider does not search, or is absent, Basic, taken or outside the subnet.",
	Fix:   "Adds the resource group annotation, with a grant if one is needed (disruptive); otherwise advice.",
}, func(p *Pass) {
	for _, service := range p.balanced(func(s *snapshot.Service) bool { return aks.WishOf(s, p.NodeGroup).Static() != "" }) {
		wish := aks.WishOf(service, p.NodeGroup)
		if !wish.Unmet(service) || p.unknown(p.Cluster.Why()) {
			continue
		}
		f := Finding{Subject: on(kube.Services, service.Meta), Severity: errorIf(len(service.Addresses) == 0), Services: []snapshot.Key{service.Key},
			causes: []effect{noAddress(service.Key)}}
		var fault string
		if wish.Internal {
			fault, f.Advice = p.outsideSubnets(service, wish), "Ask for a free address in the nodes' subnet, or name another with "+aks.InternalSubnet+"."
		} else {
			fault = p.publicIPFault(&f, service, wish)
		}
		if fault != "" {
			f.Summary = fmt.Sprintf("Service %s asks for IP %s, which %s", service.Key, wish.Static(), fault)
			p.report(f)
		}
	}
}}

func (p *Pass) outsideSubnets(service *snapshot.Service, wish aks.Wish) string {
	subnets := p.nodeSubnets()
	if name := service.Annotations[aks.InternalSubnet]; name != "" && len(subnets) > 0 {
		subnets = p.subnets([]arm.ID{subnets[0].ID.Parent().Child("subnets", name)})
	}
	var ranges []string
	for _, subnet := range subnets {
		ranges = append(ranges, subnet.Ranges()...)
	}
	if address, ok := network.Prefix(wish.Address); ok && len(ranges) > 0 && !network.Within(network.Prefixes(ranges...), address) {
		return "is outside its subnet, " + brief(ranges)
	}
	return ""
}

func (p *Pass) publicIPFault(f *Finding, service *snapshot.Service, wish aks.Wish) string {
	cluster, there := p.Cluster.Value, p.IPLists.At(wish.Group)
	f.Advice = "Use a free, static Standard IP in " + cluster.Location + "."
	found := aks.MatchIPs(there.Value, wish.Static())
	if named := p.PublicIPs.At(wish.NamedIP()); named.OK() {
		found = []arm.PublicIP{*named.Value}
	}
	if len(found) > 0 {
		f.Evidence = []string{string(found[0].ID)}
		return aks.Unusable(&found[0], cluster)
	}
	everywhere := p.IPLists.At(p.NodeGroup.SubscriptionID())
	if p.unknown(cmp.Or(there.Why(), p.PublicIPs.At(wish.NamedIP()).Why(), everywhere.Why())) {
		return ""
	}
	f.Evidence = []string{"the cloud provider looks only in " + wish.Group.Label() + ", unless " + aks.IPGroup + " names another"}
	found = aks.MatchIPs(everywhere.Value, wish.Static())
	if len(found) == 0 {
		f.Advice = "Correct the name or address, or create the IP." + text.Suggest(wish.Static(), names(everywhere.Value, func(ip arm.PublicIP) string { return ip.ID.Name() }))
		return "is not in " + wish.Group.Label()
	}
	ip := &found[0]
	f.Evidence = append(f.Evidence, string(ip.ID))
	if fault := aks.Unusable(ip, cluster); fault != "" {
		return fault
	}
	f.Advice, f.Snippet = "Name its group.", fixes.AnnotationYAML(aks.IPGroup, ip.ID.Group())
	if len(found) == 1 {
		f.Fix = fixes.Annotate(kube.Services, service.Meta, aks.IPGroup, ip.ID.Group()).Disrupts("The Service then becomes reachable at " + ip.Label() + ".")
		f.Fix.Named = true
		if missing := p.gaps(cluster.Identity.ObjectID(), aks.UseIP(service.Key, ip.ID.GroupID(), ip.ID)); len(missing.needs) > 0 && !missing.denied {
			grant := fixes.GrantRoles(clusterHolder(cluster), missing.needs)
			f.Fix.After(grant).Lasting.Terraform = grant.Lasting.Terraform
		}
	}
	return "is in " + ip.ID.GroupID().Label()
}

var serviceProbeFailing = &Check{Doc{
	ID: "service-probe-failing", Hop: Service, Title: "The load balancer's probes can pass",
	Reads: "The ports, annotations and traffic policy of ingress-nginx's Service, and the load balancer's probes.",
	Means: "A port with appProtocol http or https is probed on /, which ingress-nginx answers with 404, so the load balancer forwards nothing.",
	Fix:   "Sets the probe path annotation to /healthz (disruptive: the Service starts to take traffic).",
}, func(p *Pass) {
	for _, service := range p.balanced(func(s *snapshot.Service) bool {
		return strings.Contains(s.Selector["app.kubernetes.io/name"]+s.Selector["app"]+s.Labels["app.kubernetes.io/name"], "ingress-nginx")
	}) {
		ports := slices.DeleteFunc(slices.Clone(service.Ports), func(port corev1.ServicePort) bool { return !p.probesRoot(service, port) })
		if service.LocalTraffic || len(ports) == 0 || p.nginxAnswersRoot() {
			continue
		}
		p.report(Finding{Subject: on(kube.Services, service.Meta), Severity: Error, Services: []snapshot.Key{service.Key},
			Summary: "The load balancer probes Service " + service.Key.String() + " on /, where ingress-nginx answers 404",
			Evidence: []string{"probed over HTTP: port " + brief(names(ports, func(port corev1.ServicePort) string { return fmt.Sprint(port.Port) })),
				"it lacks " + aks.ProbePath + ", and externalTrafficPolicy is Cluster"},
			Fix: fixes.Annotate(kube.Services, service.Meta, aks.ProbePath, "/healthz").Disrupts("The load balancer then forwards traffic to the Service.")})
	}
}}

// probesRoot reports whether a port gets an HTTP probe of /.
func (p *Pass) probesRoot(service *snapshot.Service, port corev1.ServicePort) bool {
	own := func(name string) string {
		return service.Annotations[fmt.Sprintf("%sport_%d_%s", aks.AnnotationPrefix, port.Port, name)]
	}
	protocol := cmp.Or(own("health-probe_protocol"), service.Annotations[aks.ProbeProtocol], ptr.Deref(port.AppProtocol, ""))
	if path := cmp.Or(own("health-probe_request-path"), service.Annotations[aks.ProbePath], "/"); path != "/" || own("no_probe_rule") == "true" {
		return false
	}
	if balancer := p.Balancers.At(aks.Balancer(p.NodeGroup)); balancer.OK() {
		for _, probe := range balancer.Value.Probes {
			// In shared mode, one probe of kube-proxy serves every Service.
			if probe.Props.Port == port.NodePort && probe.Props.RequestPath != "/" || strings.Contains(probe.Name, "cluster-service-shared") {
				return false
			}
		}
	}
	return strings.EqualFold(protocol, "http") || strings.EqualFold(protocol, "https")
}

// nginxAnswersRoot reports whether an Ingress of ingress-nginx takes / for any host, and so takes the probe.
func (p *Pass) nginxAnswersRoot() bool {
	return slices.ContainsFunc(p.Ingresses.Value, func(i *snapshot.Ingress) bool {
		return strings.Contains(i.Class(), "nginx") && (i.Default != nil && len(i.Rules) == 0 || slices.ContainsFunc(i.Rules, func(rule snapshot.Rule) bool {
			return rule.Host == "" && slices.ContainsFunc(rule.Paths, func(path snapshot.Path) bool { return path.Path == "/" })
		}))
	})
}
