package agic

import (
	"crypto/md5" //nolint:gosec // AGIC's names are MD5 sums
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"aksdoctor/internal/snapshot"
)

const (
	longestName = 80
	keptOfName  = 47
	mostHosts   = 5
)

func digest(data []byte) string {
	sum := md5.Sum(data) //nolint:gosec // see the import
	return hex.EncodeToString(sum[:])
}

// Shorten cuts a name that is too long for a gateway, as AGIC does.
func Shorten(name string) string {
	if len(name) <= longestName {
		return name
	}
	return name[:keptOfName] + "-" + digest([]byte(name))
}

// Names computes the names of AGIC's objects for a name prefix. They are ambiguous, so they are never parsed.
type Names string

func (n Names) join(parts ...string) string { return Shorten(string(n) + strings.Join(parts, "-")) }

// Pool names the pool of a Service's port.
func (n Names) Pool(service snapshot.Key, port string, podPort int32) string {
	return n.join("pool", service.Namespace, service.Name, port, "bp", fmt.Sprint(podPort))
}

// Settings names the HTTP settings of one Ingress's backend.
func (n Names) Settings(service snapshot.Key, port string, podPort int32, ingress string) string {
	return n.join("bp", service.Namespace, service.Name, port, fmt.Sprint(podPort), ingress)
}

// Probe names the probe of one Ingress's backend.
func (n Names) Probe(service snapshot.Key, port, ingress string) string {
	return n.join("pb", service.Namespace, service.Name, port, ingress)
}

// PathRule names the rule for a path of an Ingress.
func (n Names) PathRule(ingress snapshot.Key, rule, path int) string {
	return n.join("pr", ingress.Namespace, ingress.Name, "rule", fmt.Sprint(rule), "path", fmt.Sprint(path))
}

// Certificate names the certificate made from a Secret.
func (n Names) Certificate(secret snapshot.Key) string {
	return string(n) + "cert-" + secret.Namespace + "-" + secret.Name
}

// DefaultPool names the empty pool that takes requests with nowhere to go.
func (n Names) DefaultPool() string { return string(n) + "defaultaddresspool" }

// DefaultSettings names the HTTP settings beside DefaultPool.
func (n Names) DefaultSettings() string { return string(n) + "defaulthttpsetting" }

// Listener names a listener, as AGIC has since 1.7.1. Listeners are matched by Address, which holds for any version.
func (n Names) Listener(port int32, hosts []string, private bool) string {
	id := struct {
		FrontendPort int32
		HostNames    [mostHosts]string
		FrontendType string
	}{FrontendPort: port, FrontendType: "Public"}
	copy(id.HostNames[:], hosts)
	if private {
		id.FrontendType = "Private"
	}
	encoded, _ := json.Marshal(id) // numbers and strings always encode
	return n.join("fl", digest(encoded))
}

// These match under any prefix, so that the leavings of another AGIC do not pass as hand-made.
var (
	listenerName = regexp.MustCompile(`fl-[0-9a-f]{32}$|^.{47}-[0-9a-f]{32}$`)
	targetName   = regexp.MustCompile(`pool-.+-bp-\d+$|defaultaddresspool$|sslr-.*fl-|^.{47}-[0-9a-f]{32}$`)
	pathRuleName = regexp.MustCompile(`pr-.+-\d+$|^.{47}-[0-9a-f]{32}$`)
)

// IsPool reports whether AGIC made the pool of that name.
func IsPool(name string) bool { return targetName.MatchString(name) }

// IsListener reports whether AGIC made the listener of that name.
func IsListener(name string) bool { return listenerName.MatchString(name) }
