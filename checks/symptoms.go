package checks

import (
	"slices"
	"strings"
)

// causesOf lists, for what a client sees, the beginnings of the IDs of the checks that can find its cause.
var causesOf = map[string][]string{
	"404": {"ingress-class", "ingress-route", "ingress-path", "ingress-annotation", "ingress-snippet", "route-unattached", "route-rejected",
		"gateway-config", "agic-sync", "agic-target"},
	"502": {"gateway-backend", "gateway-config", "gateway-pool", "ingress-service", "ingress-port", "ingress-no-endpoints", "ingress-rollout",
		"network-nsg", "network-policy", "network-pod", "network-peering", "network-route"},
	"500 503": {"ingress-service", "ingress-port", "ingress-no-endpoints", "route-grant"},
	"504 timeout": {"network-", "service-", "outbound-firewall", "outbound-snat", "gateway-stopped", "gateway-missing",
		"ingress-controller", "approuting-controller", "route-gateway"},
	"certificate": {"ingress-tls", "gateway-keyvault", "approuting-role", "route-grant"},
}

// Symptoms lists the words for what a client sees when a check fails.
func Symptoms(id string) string {
	var words []string
	for symptom, beginnings := range causesOf {
		if slices.ContainsFunc(beginnings, func(beginning string) bool { return strings.HasPrefix(id, beginning) }) {
			words = append(words, symptom)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}
