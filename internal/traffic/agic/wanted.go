package agic

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

// Config is what AGIC would write for its Ingresses, and what it would leave out.
type Config struct {
	Listeners  []*Listener
	Backends   []*Backend
	Dropped    []Drop
	Prohibited []ProhibitedPath
	Shadowed   []ShadowedPath
	// Unserved are Ingresses with only a defaultBackend, for which there is no listener.
	Unserved []*snapshot.Ingress
}

// ShadowedPath is a path that another path with the same pattern keeps off the gateway.
type ShadowedPath struct {
	Listener      *Listener
	Loser, Winner *Backend
}

type builder struct {
	settings  Settings
	names     Names
	kube      *snapshot.Kube
	config    Config
	listeners map[string]*draft
	addresses map[string][]string
	// usable says whether AGIC can make a certificate of a Secret.
	usable func(snapshot.Key) bool
	// secrets holds, by certificate, the Secret that it is made of.
	secrets map[string]snapshot.Key
	// redirectable says, by address, which HTTPS listeners get a redirect to them.
	redirectable map[string]bool
}

// draft is a listener whose routes are still being merged.
type draft struct {
	*Listener
	paths    map[string]*Backend
	fallback Route
	catchAll *Backend
}

// Want computes the routing for Ingresses that AGIC claims, sorted by key. The gateway is nil if it could not be read.
func Want(settings Settings, kube *snapshot.Kube, ingresses []*snapshot.Ingress, gateway *arm.AppGateway) Config {
	b := newBuilder(settings, kube)
	b.usable = b.secretTest(gateway)
	return b.build(ingresses, gateway)
}

// WantAfterRestart is Want for an AGIC that has lost its memory, so that a certificate lasts only if its Secret does.
func WantAfterRestart(settings Settings, kube *snapshot.Kube, ingresses []*snapshot.Ingress, gateway *arm.AppGateway) Config {
	b := newBuilder(settings, kube)
	b.usable = func(key snapshot.Key) bool {
		secret := kube.Secrets.Get(key.String())
		b.secrets[b.names.Certificate(key)] = key
		return isUsable(secret) || secret.Unknown()
	}
	return b.build(ingresses, gateway)
}

func newBuilder(settings Settings, kube *snapshot.Kube) *builder {
	return &builder{
		settings:  settings,
		names:     Names(settings.Prefix),
		kube:      kube,
		listeners: map[string]*draft{},
		addresses: map[string][]string{},
		secrets:   map[string]snapshot.Key{},
	}
}

func isUsable(secret snapshot.Read[*snapshot.Certificate]) bool {
	return secret.OK() && secret.Value.Type == corev1.SecretTypeTLS && secret.Value.Malformed == ""
}

func (b *builder) build(ingresses []*snapshot.Ingress, gateway *arm.AppGateway) Config {
	settings := b.settings
	targets := settings.Targets(b.kube)
	var kept []*snapshot.Ingress
	for _, ingress := range ingresses {
		if drop, dropped := prune(settings, ingress, gateway); dropped {
			b.config.Dropped = append(b.config.Dropped, drop)
		} else {
			kept = append(kept, ingress)
		}
	}
	b.findRedirects(kept)
	var bare []*Backend
	for _, ingress := range kept {
		rules, hidden := targets.filter(ingress)
		b.config.Prohibited = append(b.config.Prohibited, hidden...)
		var fallback *Backend
		if ingress.Default != nil && (len(ingress.Rules) == 0 || len(rules) > 0) {
			fallback = b.backend(ingress, ingress.Hosts(), snapshot.Path{Backend: *ingress.Default}, true)
		}
		if fallback != nil && len(ingress.Rules) == 0 {
			bare = append(bare, fallback)
		}
		for index, rule := range rules {
			b.addRule(ingress, index, rule, fallback)
		}
	}
	b.addBare(bare, gateway)
	for _, d := range b.listeners {
		d.Routes, d.Secret = append(d.Routes, d.fallback), b.secrets[d.Certificate]
	}
	assignPriorities(b.config.Listeners)
	return b.config
}

// assignPriorities numbers the rules that no annotation has, in the order of their names.
// So a wildcard can come before a host that it covers.
func assignPriorities(listeners []*Listener) {
	const firstWithHosts, firstWithout, step = 19000, 19500, 5
	taken := map[int32]bool{0: true}
	for _, l := range listeners {
		l.Pinned, taken[l.Priority] = l.Priority != 0, true
	}
	next := map[bool]int32{true: firstWithHosts, false: firstWithout}
	for _, l := range slices.SortedFunc(slices.Values(listeners), func(a, b *Listener) int { return cmp.Compare(a.Name, b.Name) }) {
		if hasHosts := len(l.Hosts) > 0; !l.Pinned {
			for taken[next[hasHosts]] {
				next[hasHosts] += step
			}
			l.Priority, taken[next[hasHosts]] = next[hasHosts], true
		}
	}
}

// findRedirects follows AGIC in letting the last Ingress on an HTTPS listener decide whether anything may redirect to it.
func (b *builder) findRedirects(ingresses []*snapshot.Ingress) {
	b.redirectable = map[string]bool{}
	for _, ingress := range ingresses {
		for _, rule := range ingress.Rules {
			if _, secure := b.listenersFor(ingress, rule); secure.Certificate != "" && len(rule.Paths) > 0 {
				b.redirectable[secure.Address()] = Annotations(ingress.Annotations).Bool(SSLRedirect)
			}
		}
	}
}

func (b *builder) listenersFor(ingress *snapshot.Ingress, rule snapshot.Rule) (plain, secure Listener) {
	annotations := Annotations(ingress.Annotations)
	override := annotations.Number(FrontendPort, 64999)
	plain = Listener{Port: cmp.Or(override, 80), Hosts: ListenerHosts(ingress, rule.Host), Private: b.settings.private(ingress), Priority: annotations.Number(RulePriority, 20000)}
	secure = plain
	secure.Port, secure.HTTPS, secure.Certificate = cmp.Or(override, 443), true, b.certificate(ingress, rule.Host)
	return plain, secure
}

// secretTest falls back on the gateway where the Secret cannot tell: AGIC may see what the caller may not.
func (b *builder) secretTest(gateway *arm.AppGateway) func(snapshot.Key) bool {
	inUse, written := map[string]bool{}, false
	if gateway != nil {
		for _, l := range gateway.Listeners {
			inUse[l.Props.Certificate.ID.Name()] = true
			written = written || IsListener(l.Name)
		}
	}
	return func(key snapshot.Key) bool {
		secret := b.kube.Secrets.Get(key.String())
		return isUsable(secret) || inUse[b.names.Certificate(key)] || secret.Unknown() && !written
	}
}

// certificate is the name of a host's certificate, or "". An entry for the host beats one that names no host.
func (b *builder) certificate(ingress *snapshot.Ingress, host string) string {
	var exact, general string
	for _, tls := range ingress.TLS {
		if secret := ingress.Sibling(tls.SecretName); tls.SecretName != "" && b.usable(secret) {
			if slices.Contains(tls.Hosts, host) {
				exact = b.names.Certificate(secret)
			} else if len(tls.Hosts) == 0 || slices.Contains(tls.Hosts, "") {
				general = b.names.Certificate(secret)
			}
		}
	}
	return cmp.Or(exact, general, Annotations(ingress.Annotations).Text(SSLCertificate))
}

// ListenerHosts is a rule's host and the Ingress's extra ones, cut to what a listener takes.
func ListenerHosts(ingress *snapshot.Ingress, host string) []string {
	var hosts []string
	for _, h := range append([]string{host}, Annotations(ingress.Annotations).List(ExtraHosts)...) {
		if h != "" && !slices.Contains(hosts, h) && len(hosts) < mostHosts {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (b *builder) listener(wanted Listener) *draft {
	d := b.listeners[wanted.Address()]
	if d == nil {
		wanted.Name = b.names.Listener(wanted.Port, wanted.Hosts, wanted.Private)
		d = &draft{Listener: &wanted, paths: map[string]*Backend{}, fallback: b.route(nil, "")}
		b.listeners[wanted.Address()], b.config.Listeners = d, append(b.config.Listeners, d.Listener)
	}
	d.HTTPS, d.Certificate, d.Priority = wanted.HTTPS, wanted.Certificate, wanted.Priority // the last Ingress wins
	return d
}

func (b *builder) route(backend *Backend, redirect string) Route {
	switch {
	case redirect != "":
		return Route{Redirect: redirect, RedirectPort: 443, Backend: backend}
	case backend == nil:
		return Route{Pool: b.names.DefaultPool(), Settings: b.names.DefaultSettings()}
	case len(backend.Addresses) == 0:
		return Route{Pool: b.names.DefaultPool(), Settings: backend.Settings, Backend: backend}
	}
	return Route{Pool: backend.Pool, Settings: backend.Settings, Backend: backend}
}

func (b *builder) addRule(ingress *snapshot.Ingress, index int, rule snapshot.Rule, fallback *Backend) {
	if len(rule.Paths) == 0 {
		return
	}
	plain, secure := b.listenersFor(ingress, rule)
	backends := make([]*Backend, len(rule.Paths))
	for i, p := range rule.Paths {
		backends[i] = b.backend(ingress, plain.Hosts, p, false)
	}
	redirects, overridden := Annotations(ingress.Annotations).Bool(SSLRedirect), plain.Port == secure.Port

	var redirect string
	// With an overridden port both listeners are one, and AGIC keeps the plain one.
	if secure.Certificate != "" && (!redirects || !overridden) {
		b.merge(b.listener(secure), index, rule, backends, fallback, "")
	}
	if redirects && !overridden && b.redirectable[secure.Address()] {
		redirect = b.names.join("sslr", b.names.Listener(secure.Port, secure.Hosts, secure.Private))
	}
	if secure.Certificate == "" || redirects {
		b.merge(b.listener(plain), index, rule, backends, fallback, redirect)
	}
}

// merge adds a rule's paths to a listener. Of equal paths the first wins, and of catch-alls the last.
func (b *builder) merge(d *draft, index int, rule snapshot.Rule, backends []*Backend, fallback *Backend, redirect string) {
	beat := func(loser, winner *Backend) {
		if loser != nil && redirect == "" && (loser.Service != winner.Service || loser.PodPort != winner.PodPort) {
			b.config.Shadowed = append(b.config.Shadowed, ShadowedPath{d.Listener, loser, winner})
		}
	}
	explicit := false
	for i, p := range rule.Paths {
		pattern := Pattern(p)
		if winner := d.paths[pattern]; winner != nil {
			beat(backends[i], winner)
		} else if pattern == "" {
			fallback, explicit = backends[i], true
		} else {
			route := b.route(backends[i], redirect)
			route.Name, route.Path = b.names.PathRule(backends[i].Ingress.Key, index, i), pattern
			d.paths[pattern], d.Routes = backends[i], append(d.Routes, route)
		}
	}
	switch {
	case redirect != "":
		d.fallback = b.route(cmp.Or(fallback, backends[0]), redirect)
	case fallback == nil || d.fallback.Redirect != "":
	case len(fallback.Addresses) == 0 && d.fallback.Pool != b.names.DefaultPool():
		d.fallback.Settings = fallback.Settings // an absent pool does not displace a real one
	default:
		beat(d.catchAll, fallback)
		d.fallback, d.catchAll = b.route(fallback, ""), nil
		if explicit {
			d.catchAll = fallback
		}
	}
}

// addBare serves Ingresses that have only a defaultBackend. They get the default listener, if no other Ingress has one.
func (b *builder) addBare(bare []*Backend, gateway *arm.AppGateway) {
	if len(bare) == 0 {
		return
	}
	plain := Listener{Port: 80, Private: b.settings.PrivateIP}
	if gateway != nil {
		_, public := gateway.Frontend(false)
		plain.Private = plain.Private || !public
	}
	d := b.listeners[plain.Address()]
	if len(b.listeners) == 0 {
		d = b.listener(plain)
	}
	for i, backend := range bare {
		if d == nil || d.catchAll != nil || i < len(bare)-1 {
			b.config.Unserved = append(b.config.Unserved, backend.Ingress)
			continue
		}
		d.fallback = Route{Pool: backend.Pool, Settings: b.names.DefaultSettings(), Backend: backend}
	}
}

// Pattern is the path as the gateway gets it, or "" for a path that takes everything.
func Pattern(p snapshot.Path) string {
	switch {
	case p.Path == "" || p.Path == "/" || p.Path == "/*":
		return ""
	case p.Type == networkingv1.PathTypeExact:
		return strings.TrimSuffix(p.Path, "*")
	case p.Type == networkingv1.PathTypePrefix && !strings.HasSuffix(p.Path, "*"):
		return p.Path + "*"
	}
	return p.Path
}
