package aks

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"aksdoctor/internal/snapshot"
)

// Dependency is a host that the cluster must reach.
type Dependency struct {
	Host string
	// For says what needs it.
	For string
	// IsVital says that a running cluster fails without it, and not only a new node or an add-on.
	IsVital bool
	// ByPods says that system pods call it too, and not only the nodes.
	ByPods bool
	// IsInTag says that the AzureKubernetesService tag of a firewall covers it.
	IsInTag bool
}

type cloudHosts struct {
	arm, entra string
	binaries   []string
}

func hostsOf(apiServer string) cloudHosts {
	switch {
	case strings.HasSuffix(apiServer, ".azure.us"):
		return cloudHosts{"management.usgovcloudapi.net", "login.microsoftonline.us", []string{"packages.microsoft.com", "packages.aks.azure.com"}}
	case strings.HasSuffix(apiServer, ".azk8s.cn"):
		return cloudHosts{"management.chinacloudapi.cn", "login.chinacloudapi.cn", []string{"packages.microsoft.com"}}
	}
	return cloudHosts{"management.azure.com", "login.microsoftonline.com", []string{"packages.microsoft.com", "packages.aks.azure.com"}}
}

// Dependencies lists what the cluster must reach on port 443. The tunnel's and NTP's old ports are no longer among them.
// Behind an HTTP proxy there are none to judge, since the proxy makes the calls.
func Dependencies(s *snapshot.Snapshot) []Dependency {
	cluster := s.Cluster.Value
	if cluster.UsesProxy() {
		return nil
	}
	var all []Dependency
	api := strings.ToLower(cluster.FQDN)
	if cluster.HasPublicAPI() && api != "" {
		all = append(all, Dependency{Host: api, For: "the API server", IsVital: true, ByPods: true, IsInTag: true})
	}
	if slices.Contains([]string{"none", "block"}, strings.ToLower(cluster.Network.Outbound())) { // it is meant to be isolated
		return all
	}

	hosts := hostsOf(api + strings.ToLower(cluster.PrivateFQDN))
	all = append(all,
		Dependency{Host: hosts.arm, For: "disks, load balancers and controllers", IsVital: true, ByPods: true, IsInTag: true},
		Dependency{Host: hosts.entra, For: "every sign-in to Azure", IsVital: true, ByPods: true, IsInTag: true})
	if !strings.EqualFold(cluster.Bootstrap.Source, "Cache") {
		for _, host := range []string{"mcr.microsoft.com", cluster.Region() + ".data.mcr.microsoft.com"} {
			all = append(all, Dependency{Host: host, For: "AKS's own images", IsVital: true, IsInTag: true})
		}
		for _, host := range hosts.binaries {
			all = append(all, Dependency{Host: host, For: "new nodes", IsInTag: true})
		}
	}
	if hosts.arm != "management.azure.com" { // the add-ons' names in the other clouds are not known
		return all
	}
	if cluster.Addons.Policy.Enabled {
		for _, host := range []string{"data.policy.core.windows.net", "store.policy.core.windows.net"} {
			all = append(all, Dependency{Host: host, For: "Azure Policy", ByPods: true})
		}
	}
	return append(all, albDependencies(s)...)
}

func albDependencies(s *snapshot.Snapshot) []Dependency {
	var hosts []string
	for _, id := range slices.Sorted(maps.Keys(s.TrafficControllers)) {
		if controller := s.TrafficControllers[id]; controller.OK() {
			hosts = append(hosts, controller.Value.Properties.Hosts...)
		}
	}
	var all []Dependency
	for _, host := range hosts {
		name := (&url.URL{Host: strings.ToLower(strings.TrimPrefix(host, "https://"))}).Hostname()
		all = append(all, Dependency{Host: name, For: "the ALB controller", IsVital: true, ByPods: true})
	}
	return all
}
