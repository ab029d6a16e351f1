package reach

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// PeeringMissing checks that the peerings on the traffic path carry traffic.
var PeeringMissing = checks.New(checks.Doc{
	ID: "network-peering-missing", Hop: checks.Network, Title: "The peerings on the traffic path carry traffic",
	Reads: "The peerings of the gateway's and the cluster's virtual networks, and their subnets' routes.",
	Means: "The gateway and the cluster are in two virtual networks with no connected peering each way. Through a hub, only backend health can tell. " +
		"Or the cluster's route to its firewall, or its DNS server, lies beyond a peering that is not connected.",
	Fix: "Advice, with the commands.",
},
	checks.ForEach(traffic.AtNetwork, placedGateways, gatewayPeerings),
	checks.ForEach(traffic.AtWayOut, callsAcrossPeerings, hubPeerings))

var callsAcrossPeerings = checks.Calls.Where(func(_ *checks.Pass, calls []network.Call) bool {
	mayCross := func(s network.Step) bool {
		return s.By == network.ByPeering || s.By == network.ByRoute && s.Unknown != ""
	}
	return slices.ContainsFunc(calls, func(call network.Call) bool { return slices.ContainsFunc(call.Steps, mayCross) })
})

func gatewayPeerings(p *checks.Pass, instance *agic.Instance) {
	subnet := subnetOf(p, instance)
	home, ok := checks.Have(p, aks.VNet(p.Snapshot))
	if !ok || home.Is(subnet.ID.Parent()) || instance.Probes.ReachAny() {
		return
	}
	near := p.VNets.At(subnet.ID.Parent()).Value
	far, ok := checks.Have(p, p.VNets.At(home))
	if !ok {
		return
	}
	f := checks.Finding{Subject: checks.OnAzure(near.ID), Summary: fmt.Sprintf("The gateway's network %s is not peered with the cluster's, %s", near.Name, far.Name),
		Advice: "Peer them both ways, with access allowed. A Disconnected peering must be deleted first."}
	for _, pair := range [][2]*arm.VNet{{near, far}, {far, near}} {
		if gap := peeringGap(pair[0], pair[1]); gap != "" {
			f.Evidence = append(f.Evidence, gap)
			f.Snippet += peeringCommand(pair[0].ID, pair[1].ID) + "\n"
		}
	}
	switch w := wayOf(p, instance.Door); {
	case len(f.Evidence) == 0:
	case hubbed(p, subnet, near, far) && !w.isConfirmed(w.targets):
		p.Unknown(fmt.Sprintf("%s and %s may be joined through a hub, whose routing cannot be read; backend health would tell", near.Name, far.Name))
	default:
		p.Report(w.cutsOff(w.targets, f))
	}
}

func peeringCommand(from, to arm.ID) string {
	return text.Command("az", "network", "vnet", "peering", "create", "--subscription", from.Subscription(), "--resource-group", from.Group(),
		"--vnet-name", from.Name(), "--name", "to-"+to.Name(), "--remote-vnet", string(to), "--allow-vnet-access")
}

func peeringGap(from, to *arm.VNet) string {
	for _, peering := range from.Peerings {
		switch {
		case !peering.Props.Remote.ID.Is(to.ID):
		case peering.Props.Open():
			return ""
		default:
			return fmt.Sprintf("peering %s of %s is %s, or does not allow access", peering.Name, from.Name, peering.Props.State)
		}
	}
	return fmt.Sprintf("%s has no peering to %s", from.ID, to.Name)
}

// hubbed reports whether a third network or a VPN might carry the traffic.
func hubbed(p *checks.Pass, subnet *arm.Subnet, near, far *arm.VNet) bool {
	routes, known := routesOf(p, subnet)
	route, _ := routes.Lookup(network.IPv4(far.Space.Prefixes...), nil)
	return !known || strings.HasPrefix(route.Props.NextHop, "Virtual") ||
		slices.ContainsFunc(near.Peerings, func(peering arm.Part[arm.Peering]) bool {
			return peering.Props.Open() && !peering.Props.Remote.ID.Is(far.ID)
		}) ||
		slices.ContainsFunc(near.Subnets, func(s arm.Subnet) bool { return s.Name == "GatewaySubnet" })
}
