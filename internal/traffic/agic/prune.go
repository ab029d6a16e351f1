package agic

import (
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

// Lack is what an Ingress asks for and does not get.
type Lack string

// The lacks for which AGIC drops a whole Ingress.
const (
	PrivateFrontend Lack = "private frontend"
	PublicFrontend  Lack = "public frontend"
	TLSToRedirectTo Lack = "TLS"
	Certificate     Lack = "certificate"
	Profile         Lack = "SSL profile"
	RootCertificate Lack = "trusted root certificate"
)

// Drop is an Ingress that AGIC leaves out whole.
type Drop struct {
	Ingress *snapshot.Ingress
	Lack    Lack
	// Name is what the Ingress asks for, and Held is what the gateway has of that kind.
	Name string
	Held []string
}

func (s Settings) private(ingress *snapshot.Ingress) bool {
	return s.PrivateIP || Annotations(ingress.Annotations).Bool(UsePrivateIP)
}

func prune(settings Settings, ingress *snapshot.Ingress, gateway *arm.AppGateway) (Drop, bool) {
	annotations := Annotations(ingress.Annotations)
	if annotations.Bool(SSLRedirect) && !HasCertificate(ingress) {
		return Drop{Ingress: ingress, Lack: TLSToRedirectTo}, true
	}
	if gateway == nil {
		return Drop{}, false
	}
	private := settings.private(ingress)
	if _, ok := gateway.Frontend(private); !ok && private {
		return Drop{Ingress: ingress, Lack: PrivateFrontend}, true
	} else if !ok {
		return Drop{Ingress: ingress, Lack: PublicFrontend}, true
	}
	if name, ok := annotations.Lookup(SSLCertificate); ok && !slices.Contains(arm.Names(gateway.Certificates), name) {
		return Drop{ingress, Certificate, name, arm.Names(gateway.Certificates)}, true
	}
	if name, ok := annotations.Lookup(SSLProfile); ok && !slices.Contains(arm.Names(gateway.SSLProfiles), name) {
		return Drop{ingress, Profile, name, arm.Names(gateway.SSLProfiles)}, true
	}
	if names, ok := annotations.Lookup(RootCertificates); ok {
		for name := range strings.SplitSeq(names, ",") { // AGIC does not trim these
			if held := arm.Names(gateway.RootCertificates); !slices.Contains(held, name) {
				return Drop{ingress, RootCertificate, name, held}, true
			}
		}
	}
	return Drop{}, false
}

// ProhibitedPath is a path of an Ingress that a prohibited target keeps off the gateway.
type ProhibitedPath struct {
	Ingress *snapshot.Ingress
	Host    string
	Path    snapshot.Path
	Target  snapshot.Target
}

// Targets is the prohibited targets that an AGIC honours.
type Targets []snapshot.Target

// Targets picks the prohibited targets that count: those in a watched namespace, in shared mode.
func (s Settings) Targets(kube *snapshot.Kube) Targets {
	var targets Targets
	for _, target := range kube.Targets.Value {
		if s.Shared && s.Watches(target.Namespace) {
			targets = append(targets, target)
		}
	}
	return targets
}

// Covering returns the target that prohibits a host and path.
func (ts Targets) Covering(host, path string) (snapshot.Target, bool) {
	path = strings.ToLower(path)
	covers := func(prohibited string) bool {
		prohibited = strings.ToLower(prohibited)
		stem := strings.TrimRight(prohibited, "/*")
		return prohibited == path || prohibited == "" || strings.HasSuffix(prohibited, "*") &&
			(stem == "" || stem == strings.TrimRight(path, "/*") || strings.HasSuffix(prohibited, "/*") && strings.HasPrefix(path, stem+"/"))
	}
	for _, t := range ts {
		if (t.Spec.Host == "" || strings.EqualFold(t.Spec.Host, host)) && (len(t.Spec.Paths) == 0 || slices.ContainsFunc(t.Spec.Paths, covers)) {
			return t, true
		}
	}
	return snapshot.Target{}, false
}

func (ts Targets) filter(ingress *snapshot.Ingress) (kept []snapshot.Rule, hidden []ProhibitedPath) {
	if len(ts) == 0 {
		return ingress.Rules, nil
	}
	for _, rule := range ingress.Rules {
		left := snapshot.Rule{Host: rule.Host}
		for _, p := range rule.Paths {
			if target, covered := ts.Covering(rule.Host, p.Path); covered {
				hidden = append(hidden, ProhibitedPath{ingress, rule.Host, p, target})
			} else {
				left.Paths = append(left.Paths, p)
			}
		}
		if len(left.Paths) > 0 {
			kept = append(kept, left)
		}
	}
	return kept, hidden
}

// Preinstalled reports whether an Ingress names a certificate that is on the gateway, rather than a Secret.
func Preinstalled(ingress *snapshot.Ingress) bool {
	return Annotations(ingress.Annotations).Text(SSLCertificate) != ""
}

// HasCertificate reports whether an Ingress names a certificate in either way.
func HasCertificate(ingress *snapshot.Ingress) bool {
	return len(ingress.TLS) > 0 || Preinstalled(ingress)
}
