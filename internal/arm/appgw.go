package arm

import (
	"cmp"
	"strings"

	"aksdoctor/internal/text"
)

// AppGateway is an Application Gateway.
type AppGateway struct {
	Resource
	Identity             Identities `json:"identity,omitzero"`
	AppGatewayProperties `json:"properties"`
}

// Part is a named member of one of a resource's collections.
type Part[P any] struct {
	ID    ID     `json:"id,omitzero"`
	Name  string `json:"name,omitzero"`
	Props P      `json:"properties,omitzero"`
}

// Named is a Part of which only the name matters.
type Named = Part[struct{}]

// Names lists the parts' names.
func Names[P any](parts []Part[P]) []string {
	var names []string
	for _, part := range parts {
		names = append(names, part.Name)
	}
	return names
}

// Index maps parts by their name in lower case.
func Index[P any](parts []Part[P]) Parts[P] {
	index := make(Parts[P], len(parts))
	for _, part := range parts {
		index[strings.ToLower(part.Name)] = part
	}
	return index
}

// Parts is a collection by name.
type Parts[P any] map[string]Part[P]

// Named returns the part of that name, or the zero Part.
func (p Parts[P]) Named(name string) Part[P] { return p[strings.ToLower(name)] }

// At returns the part that ref points at, or the zero Part.
func (p Parts[P]) At(ref Ref) Part[P] { return p.Named(ref.ID.Name()) }

// AppGatewayProperties is a gateway's configuration and state.
type AppGatewayProperties struct {
	State       State  `json:"provisioningState,omitzero"`
	Operational string `json:"operationalState,omitzero"`
	SKU         SKU    `json:"sku,omitzero"`
	Autoscale   struct {
		Min int `json:"minCapacity,omitzero"`
		Max int `json:"maxCapacity,omitzero"`
	} `json:"autoscaleConfiguration,omitzero"`
	WAF struct {
		Enabled bool `json:"enabled,omitzero"`
		RuleSet
	} `json:"webApplicationFirewallConfiguration,omitzero"`
	FirewallPolicy Ref `json:"firewallPolicy,omitzero"`

	IPConfigurations []Part[Frontend]     `json:"gatewayIPConfigurations,omitzero"`
	Frontends        []Part[Frontend]     `json:"frontendIPConfigurations,omitzero"`
	Ports            []Part[FrontendPort] `json:"frontendPorts,omitzero"`
	Listeners        []Part[Listener]     `json:"httpListeners,omitzero"`
	Rules            []Part[Rule]         `json:"requestRoutingRules,omitzero"`
	PathMaps         []Part[PathMap]      `json:"urlPathMaps,omitzero"`
	Pools            []Part[BackendPool]  `json:"backendAddressPools,omitzero"`
	Settings         []Part[HTTPSettings] `json:"backendHttpSettingsCollection,omitzero"`
	Probes           []Part[Probe]        `json:"probes,omitzero"`
	Redirects        []Part[Redirect]     `json:"redirectConfigurations,omitzero"`
	Certificates     []Part[Certificate]  `json:"sslCertificates,omitzero"`
	RootCertificates []Named              `json:"trustedRootCertificates,omitzero"`
	SSLProfiles      []Part[SSLProfile]   `json:"sslProfiles,omitzero"`
	RewriteSets      []Named              `json:"rewriteRuleSets,omitzero"`

	// The TCP and TLS proxy has collections of its own, and shares the pools.
	TCPListeners []Part[Binding] `json:"listeners,omitzero"`
	TCPRules     []Part[TCPRule] `json:"routingRules,omitzero"`
}

// Complete implements the check for hollow replies.
func (g AppGateway) Complete() bool {
	return g.ID != "" && g.State != "" && g.SKU.Tier != "" && g.Subnet() != "" && len(g.Frontends) > 0 &&
		g.Listeners != nil && g.Rules != nil && g.Pools != nil
}

// Subnet is where the gateway's instances are.
func (g AppGateway) Subnet() ID {
	if len(g.IPConfigurations) == 0 {
		return ""
	}
	return g.IPConfigurations[0].Props.Subnet.ID
}

// Frontend returns the private or the public frontend.
func (g AppGateway) Frontend(private bool) (Frontend, bool) {
	for _, frontend := range g.Frontends {
		if frontend.Props.Private() == private {
			return frontend.Props, true
		}
	}
	return Frontend{}, false
}

// Stopped reports whether the gateway is stopped or stopping.
func (g AppGateway) Stopped() bool { return strings.HasPrefix(strings.ToLower(g.Operational), "stop") }

// V2 reports whether the tier is one that AGIC accepts.
func (g AppGateway) V2() bool { return strings.HasSuffix(strings.ToLower(g.SKU.Tier), "_v2") }

// Isolated reports whether the gateway is tagged as needing no management traffic in its subnet.
func (g AppGateway) Isolated() bool { return strings.EqualFold(g.Tags.NetworkControl, "true") }

// Frontend is an IP configuration of a gateway or load balancer.
type Frontend struct {
	Subnet    Ref    `json:"subnet,omitzero"`
	PublicIP  Ref    `json:"publicIPAddress,omitzero"`
	Prefix    Ref    `json:"publicIPPrefix,omitzero"`
	PrivateIP string `json:"privateIPAddress,omitzero"`
}

// Private reports whether the frontend has no public address.
func (f Frontend) Private() bool { return f.PublicIP.ID == "" }

// FrontendPort is a port that listeners use.
type FrontendPort struct {
	Port int32 `json:"port,omitzero"`
}

// Binding is where a listener of any protocol listens.
type Binding struct {
	Frontend    Ref      `json:"frontendIPConfiguration,omitzero"`
	Port        Ref      `json:"frontendPort,omitzero"`
	Protocol    string   `json:"protocol,omitzero"`
	Hosts       []string `json:"hostNames,omitzero"`
	Certificate Ref      `json:"sslCertificate,omitzero"`
}

// Listener accepts HTTP requests for some hosts on one frontend and port.
type Listener struct {
	Binding
	Host string `json:"hostName,omitzero"`
}

// Target is where a rule sends a request.
type Target struct {
	Pool     Ref `json:"backendAddressPool,omitzero"`
	Settings Ref `json:"backendHttpSettings,omitzero"`
	Redirect Ref `json:"redirectConfiguration,omitzero"`
}

// Rule ties a listener to a target or a path map.
type Rule struct {
	Target
	Priority int32 `json:"priority,omitzero"`
	Listener Ref   `json:"httpListener,omitzero"`
	PathMap  Ref   `json:"urlPathMap,omitzero"`
}

// TCPRule ties a TCP or TLS listener to a pool.
type TCPRule struct {
	Listener Ref `json:"listener,omitzero"`
	Pool     Ref `json:"backendAddressPool,omitzero"`
}

// PathMap picks a target by path.
type PathMap struct {
	Pool     Ref              `json:"defaultBackendAddressPool,omitzero"`
	Settings Ref              `json:"defaultBackendHttpSettings,omitzero"`
	Redirect Ref              `json:"defaultRedirectConfiguration,omitzero"`
	Rules    []Part[PathRule] `json:"pathRules,omitzero"`
}

// PathRule is one entry of a path map.
type PathRule struct {
	Target
	Paths []string `json:"paths,omitzero"`
}

// BackendPool is a set of servers.
type BackendPool struct {
	Addresses []BackendAddress `json:"backendAddresses,omitzero"`
	NICs      []Ref            `json:"backendIPConfigurations,omitzero"`
}

// BackendAddress is a server by address or by name.
type BackendAddress struct {
	IP   string `json:"ipAddress,omitzero"`
	FQDN string `json:"fqdn,omitzero"`
}

// Servers lists the pool's addresses and names.
func (p BackendPool) Servers() []string {
	var servers []string
	for _, address := range p.Addresses {
		servers = append(servers, cmp.Or(address.IP, address.FQDN))
	}
	return servers
}

// HTTPSettings says how the gateway talks to a pool.
type HTTPSettings struct {
	Port     int32  `json:"port,omitzero"`
	Protocol string `json:"protocol,omitzero"`
	Probe    Ref    `json:"probe,omitzero"`
}

// Probe is a health probe of a gateway or a load balancer.
type Probe struct {
	Protocol    string        `json:"protocol,omitzero"`
	Host        string        `json:"host,omitzero"`
	Path        text.Redacted `json:"path,omitzero"`
	RequestPath text.Redacted `json:"requestPath,omitzero"`
	Port        int32         `json:"port,omitzero"`
}

// Redirect sends a client elsewhere.
type Redirect struct {
	Listener Ref           `json:"targetListener,omitzero"`
	URL      text.Redacted `json:"targetUrl,omitzero"`
}

// Certificate is a listener certificate. Its data is left out.
type Certificate struct {
	VaultSecret string `json:"keyVaultSecretId,omitzero"`
}

// RuleSet is a WAF's managed rule set.
type RuleSet struct {
	Type    string `json:"ruleSetType,omitzero"`
	Version string `json:"ruleSetVersion,omitzero"`
}

// Legacy reports whether the set runs on the old WAF engine, which has lower limits.
func (r RuleSet) Legacy() bool { return strings.EqualFold(r.Type, "OWASP") && r.Version < "3.2" }

// WAFPolicy is a web application firewall policy.
type WAFPolicy struct {
	Resource
	Properties struct {
		Managed struct {
			Sets []RuleSet `json:"managedRuleSets,omitzero"`
		} `json:"managedRules,omitzero"`
	} `json:"properties"`
}

// ServerHealth is the gateway's verdict on one server under one HTTP setting.
type ServerHealth struct {
	Pool     string `json:"pool"`
	Settings string `json:"settings"`
	Address  string `json:"address"`
	Health   string `json:"health"`
	Log      string `json:"log,omitzero"`
}

// Up reports whether the probe passes. The wire says Healthy where the SDK's enum says Up.
func (s ServerHealth) Up() bool { return s.Health == "Healthy" || s.Health == "Up" }

// Down reports whether the probe fails.
func (s ServerHealth) Down() bool {
	return !s.Unknown() && (s.Health == "Unhealthy" || s.Health == "Down")
}

// Unknown reports whether Azure could not ask the gateway, which it can also word as Unhealthy.
func (s ServerHealth) Unknown() bool {
	return s.Health == "Unknown" || strings.Contains(s.Log, "could not be retrieved")
}

// SSLProfile is a listener's TLS settings. With certificate authorities in it, clients must show a certificate.
type SSLProfile struct {
	ClientCAs []Ref `json:"trustedClientCertificates,omitzero"`
}
