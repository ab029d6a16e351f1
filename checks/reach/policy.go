package reach

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/checks"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// PolicyBlocks checks that no NetworkPolicy keeps a door from its pods.
var PolicyBlocks = checks.New(checks.Doc{
	ID: "network-policy-blocks", Hop: checks.Network, Title: "No NetworkPolicy keeps a door from its pods",
	Reads: "The NetworkPolicies beside each backend and each proxy, with the labels of their pods and namespaces.",
	Means: "A policy isolates a backend and admits no request from its door, or isolates the proxies and lets none out to a backend. " +
		"An Application Gateway is not a pod, so only an ipBlock admits it. It counts where AKS enforces policies or backend health confirms it.",
	Fix: "Advice, with the policy to add.",
}, checks.ForEach(traffic.AtNetwork, ways, func(p *checks.Pass, w *way) {
	type side struct {
		service  snapshot.Key
		outbound bool
	}
	isEnforced := func() bool { return !p.Unknown(p.Cluster.Why()) && p.Cluster.Value.Network.EnforcesPolicy() }
	for at, stops := range lists.Group(w.stoppedBy(p, network.ByPolicy), func(s stop) side { return side{s.target.Service, s.Outbound} }) {
		if targets := targetsOf(stops); w.isConfirmed(targets) || isEnforced() {
			p.Report(w.cutsOff(targets, policyFinding(p, w, at.service, stops[0])))
		}
	}
}))

func policyFinding(p *checks.Pass, w *way, service snapshot.Key, s stop) checks.Finding {
	namespace, own := service.Namespace, p.Service(service).Value
	origin, peer := w.from.Range.String()+", the gateway's subnet,", fmt.Sprintf("{ipBlock: {cidr: %s}}", w.from.Range)
	if w.door.Proxies != nil {
		origin, peer = "the proxies in namespace "+w.from.Namespace, podPeer(w.door.Proxies)
	}
	f := checks.Finding{
		Detail:   w.tellApart(service.Name),
		Summary:  fmt.Sprintf("NetworkPolicy %s shuts %s out of Service %s", text.Brief(s.Policies), w.sender(), service),
		Evidence: []string{fmt.Sprintf("no rule admits %s on port %s", origin, s.flow.Ports)},
		Advice:   "Add a policy that admits it.",
		Snippet:  policyYAML("door-to-"+service.Name, own, "ingress", "from", peer, s.flow.Ports),
	}
	if s.Outbound {
		namespace, f.Detail = w.from.Namespace, w.tellApart("out to "+service.String())
		f.Summary = fmt.Sprintf("NetworkPolicy %s keeps %s from Service %s", text.Brief(s.Policies), w.sender(), service)
		f.Evidence = []string{fmt.Sprintf("no egress rule in namespace %s lets them reach its pods on port %s", namespace, s.flow.Ports)}
		f.Advice, f.Snippet = "Add a policy that lets them out.", policyYAML("door-to-"+service.Name, w.door.Proxies, "egress", "to", podPeer(own), s.flow.Ports)
	}
	f.Subject = checks.Subject{Resource: kube.NetworkPolicies.Named(namespace, s.Policies[0]).String(), Namespace: service.Namespace}
	return f
}

func matchLabels(service *snapshot.Service) string {
	labels, _ := json.Marshal(service.Selector) // a map of strings always encodes
	return fmt.Sprintf("{matchLabels: %s}", labels)
}

func podPeer(service *snapshot.Service) string {
	return fmt.Sprintf("{namespaceSelector: {matchLabels: {%s: %q}}, podSelector: %s}", corev1.LabelMetadataName, service.Namespace, matchLabels(service))
}

func policyYAML(name string, service *snapshot.Service, direction, side, peer string, port network.Ports) string {
	const format = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: %s, namespace: %q}
spec:
  podSelector: %s
  policyTypes: [%s]
  %s:
    - %s: [%s]
      ports: [{port: %s}]
`
	return fmt.Sprintf(format, name, service.Namespace, matchLabels(service), text.If(direction == "egress", "Egress", "Ingress"), direction, side, peer, port)
}
