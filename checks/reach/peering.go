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

// PeeringMissing checks that the gateway's network reaches the cluster's.
var PeeringMissing = checks.New(checks.Doc{
	ID: "network-peering-missing", Hop: checks.Network, Title: "The gateway's network reaches the cluster's",
	Reads: "The peerings of both virtual networks, and the gateway subnet's routes.",
	Means: "The gateway and the cluster are in two virtual networks with no connected peering each way. Through a hub, only backend health can tell.",
	Fix:   "Advice, with the commands.",
}, checks.ForEach(traffic.AtNetwork, placedGateways, func(p *checks.Pass, instance *agic.Instance) {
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
			f.Snippet += text.Command("az", "network", "vnet", "peering", "create", "--subscription", pair[0].ID.Subscription(), "--resource-group", pair[0].ID.Group(),
				"--vnet-name", pair[0].Name, "--name", "to-"+pair[1].Name, "--remote-vnet", string(pair[1].ID), "--allow-vnet-access") + "\n"
		}
	}
	switch w := wayOf(p, instance.Door); {
	case len(f.Evidence) == 0:
	case hubbed(p, subnet, near, far) && !w.isConfirmed(w.targets):
		p.Unknown(fmt.Sprintf("%s and %s may be joined through a hub, whose routing cannot be read; backend health would tell", near.Name, far.Name))
	default:
		p.Report(w.cutsOff(w.targets, f))
	}
}))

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
