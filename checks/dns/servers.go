// Package dns checks that the cluster's names resolve: CoreDNS, the network's servers, and private zones.
package dns

import (
	"aksdoctor/checks"
	"aksdoctor/checks/backend"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

var coreDNS checks.Input[*snapshot.Service] = func(p *checks.Pass) []*snapshot.Service {
	if p.Unknown(p.NotInFormat1("CoreDNS")) {
		return nil
	}
	if service, ok := checks.Have(p, p.Service(snapshot.DNSService)); ok {
		return []*snapshot.Service{service}
	}
	return nil
}

var withOwnServers = checks.TheCluster.Where(func(p *checks.Pass, _ *arm.Cluster) bool {
	home, ok := checks.Have(p, p.Network.Home())
	return ok && len(home.DHCP.DNSServers) > 0
})

// Unavailable checks that the cluster's questions get answers.
var Unavailable = checks.New(checks.Doc{
	ID: "dns-unavailable", Hop: checks.Egress, Title: "DNS answers in the cluster",
	Reads: "The pods behind Service kube-dns, ConfigMap coredns-custom, and the DNS servers of the cluster's network.",
	Means: "No pod of CoreDNS is ready, or its custom configuration is refused or ignored. " +
		"CoreDNS keeps its last good configuration until a pod restarts. Or the network's DNS server is a firewall whose DNS proxy is off.",
	Fix: "Advice.",
},
	checks.ForEach(traffic.AtDNS, coreDNS, coreDNSFaults),
	checks.ForEach(traffic.AtDNS, withOwnServers, silentServer))

var configRefused = checks.Effect{What: "CoreDNS refuses its configuration"}

func coreDNSFaults(p *checks.Pass, service *snapshot.Service) {
	endpoints, ok := checks.Have(p, p.SlicesOf(service.Key))
	ready, _ := endpoints.Count()
	customs, _ := checks.Have(p, p.CustomDNS)
	config := kube.ConfigMaps.Named(snapshot.CustomDNSMap.Namespace, snapshot.CustomDNSMap.Name)
	down := checks.Finding{
		Subject:  checks.On(kube.Services, service.Meta).ForAll(),
		Severity: checks.Error,
		Summary:  "No pod of CoreDNS is ready, so pods resolve no name",
		Because:  []checks.Effect{checks.ClusterStopped, configRefused},
		Causes:   []checks.Effect{checks.CoreDNSDown, checks.AzureUnreachable},
	}

	for _, custom := range customs {
		f := checks.Finding{Subject: checks.Subject{Resource: config.String()}, Detail: custom.Key, Severity: checks.Warning,
			Snippet: config.Kubectl(p.Context, "edit")}
		switch {
		case custom.Problem != "":
			f.Summary, f.Causes = "CoreDNS refuses key "+custom.Key+" of coredns-custom", []checks.Effect{configRefused}
			f.Evidence = []string{custom.Problem, "a running pod keeps its last good configuration, and one that starts crashes"}
			f.Advice = "Mend or remove that key. Do not restart CoreDNS before that."
			p.Report(f)
		case custom.IsIgnored:
			f.Summary = "CoreDNS ignores key " + custom.Key + " of coredns-custom"
			f.Advice = "End the key's name in .server for a server block, or in .override for plugins of the default block."
			p.Report(f)
		default:
			down.Evidence = append(down.Evidence, "it loads key "+custom.Key+" of coredns-custom")
		}
	}
	if ok && ready == 0 {
		p.Report(backend.WhyDown(p, service, down))
	}
}

func silentServer(p *checks.Pass, _ *arm.Cluster) {
	at, home := p.Network.Answering(), p.Network.Home().Value
	if p.Unknown(at.Unknown) || at.Silent == "" {
		return
	}
	isOnly := len(home.DHCP.DNSServers) == 1
	p.Report(checks.Finding{
		Subject:  checks.OnAzure(home.ID),
		Severity: checks.ErrorIf(isOnly),
		Summary:  "The first DNS server of " + home.Name + " does not answer",
		Evidence: []string{at.Silent},
		Advice:   "Have the firewall's owner turn its DNS proxy on, or give the network another server. Nodes take a new server only when they are restarted.",
		Because:  []checks.Effect{checks.CannotReach(home.DHCP.DNSServers[0])},
		Causes:   []checks.Effect{checks.DNSServerSilent, checks.ClusterFails, checks.AzureUnreachable},
	})
}
