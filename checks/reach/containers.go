package reach

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"aksdoctor/checks"
	"aksdoctor/checks/containers"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agc"
)

// placedContainers is the Application Gateways for Containers whose subnet was read.
var placedContainers = containers.Bindings.Where(func(p *checks.Pass, b *agc.Binding) bool {
	if b.Door.Subnet == "" {
		p.Unknown(b.Association.Why())
	}
	_, ok := checks.Have(p, p.Subnet(b.Door.Subnet))
	return ok
})

func containersSubnet(p *checks.Pass, b *agc.Binding) {
	const delegation = "Microsoft.ServiceNetworking/trafficControllers"
	cluster, ok := checks.Have(p, p.Cluster)
	if !ok || len(b.Door.Reached) > 0 {
		return
	}
	subnet := p.Subnet(b.Door.Subnet).Value
	prefix, name := network.IPv4(subnet.Ranges()...), "Subnet "+subnet.Name+" of Application Gateway for Containers"
	home, isHomeKnown := checks.Have(p, aks.VNet(p.Snapshot))
	isDelegated := slices.ContainsFunc(subnet.Delegations, func(d arm.Part[arm.Delegation]) bool {
		return text.ContainsAny(d.Props.Service, strings.TrimSuffix(delegation, "s"))
	})
	f := checks.Finding{Subject: checks.OnAzure(subnet.ID), Advice: "Associate the gateway with an empty, delegated /24 in the cluster's own network."}
	switch overlay := cluster.Network.Overlay(); {
	case cluster.Network.Kubenet():
		f.Summary, f.Advice = "Application Gateway for Containers cannot reach pods on kubenet", "Upgrade the cluster to Azure CNI Overlay."
	case !isDelegated:
		f.Summary, f.Advice = name+" is not delegated to "+delegation, "Delegate it."
		f.Snippet = text.Command("az", "network", "vnet", "subnet", "update", "--ids", string(subnet.ID), "--delegations", delegation)
	case prefix.Bits() > 24 || overlay && prefix.Bits() != 24:
		f.Summary = fmt.Sprintf("%s is %s, and must be /24%s", name, prefix, text.If(overlay, " exactly on Azure CNI Overlay", " or larger"))
	case isHomeKnown && !home.Is(subnet.ID.Parent()):
		f.Summary = fmt.Sprintf("%s is in %s, and must be in the cluster's network %s", name, subnet.ID.Parent().Name(), home.Name())
		if !overlay { // older documents allowed a peered network
			f.Door, f.Severity, f.Hosts = b.Door, checks.Warning, b.Door.Hosts()
			p.Report(f)
			return
		}
	default:
		return
	}
	w := wayOf(p, b.Door)
	f = w.cutsOff(w.targets, f)
	f.Severity, f.Causes = checks.Error, append(f.Causes, containers.SubnetUnfit(b.Door))
	p.Report(f)
}

// On an association from before this day, a security group does not filter clients.
var filteredSince = time.Date(2026, time.April, 23, 0, 0, 0, 0, time.UTC)

func containersFlows(p *checks.Pass, b *agc.Binding) {
	created, subnet := b.Association.Value.System.Created, network.In(p.Subnet(b.Door.Subnet).Value)
	if !created.IsZero() && created.Before(filteredSince) {
		return
	}
	inUse := lists.Where(b.Door.Wanted.Listeners, func(l *traffic.Listener) bool { return len(l.Routes) > 0 })
	for port := range lists.Group(inUse, func(l *traffic.Listener) int32 { return l.Port }) {
		flow := network.Flow{From: clientsOf(b.IsPrivate(p.Snapshot)), To: subnet, Ports: network.Port(port)}
		for _, f := range blockers(p, flow, fmt.Sprintf("clients on port %d", port)) {
			if created.IsZero() {
				p.CannotTell("whether " + arm.ID(f.Resource).Label() + " filters clients depends on the association's age, which Azure does not give")
				continue
			}
			f.Door, f.Ports, f.Hosts = b.Door, []int32{port}, b.Door.Hosts()
			f.Evidence = append(f.Evidence, "the association dates from "+created.Format(time.DateOnly)+", so every rule applies to it")
			p.Report(f)
		}
	}
}

func containersDetour(p *checks.Pass, b *agc.Binding) {
	subnet := p.Subnet(b.Door.Subnet).Value
	routes, _ := routesOf(p, subnet)
	if route, detour := routes.Detour(); detour && !b.IsPrivate(p.Snapshot) {
		p.Report(checks.Finding{
			Subject:  checks.OnAzure(subnet.RouteTable.ID),
			Door:     b.Door,
			Severity: checks.Error,
			Hosts:    b.Door.Hosts(),
			Summary:  "Replies of Application Gateway for Containers go to " + route.Props.Via(),
			Evidence: []string{routeText(route, subnet)},
			Advice:   "Give its subnet a table of its own, in which 0.0.0.0/0 goes to Internet.",
		})
	}
}
