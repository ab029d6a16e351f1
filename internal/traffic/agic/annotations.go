package agic

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// AnnotationPrefix starts the key of each of AGIC's annotations.
const AnnotationPrefix = "appgw.ingress.kubernetes.io/"

// The annotations that shape routing, without their prefix.
const (
	BackendProtocol  = "backend-protocol"
	BackendPath      = "backend-path-prefix"
	BackendHost      = "backend-hostname"
	SSLRedirect      = "ssl-redirect"
	UsePrivateIP     = "use-private-ip"
	FrontendPort     = "override-frontend-port"
	ExtraHosts       = "hostname-extension"
	SSLCertificate   = "appgw-ssl-certificate"
	SSLProfile       = "appgw-ssl-profile"
	RootCertificates = "appgw-trusted-root-certificate"
	WAFPolicy        = "waf-policy-for-path"
	RewriteSet       = "rewrite-rule-set"
	RewriteResource  = "rewrite-rule-set-custom-resource"
	RulePriority     = "rule-priority"
	ProbeHost        = "health-probe-hostname"
	ProbePath        = "health-probe-path"
	ProbePort        = "health-probe-port"
	ProbeCodes       = "health-probe-status-codes"
)

// Annotations reads an Ingress's annotations as AGIC does: a bad value counts as none.
type Annotations map[string]string

// Lookup returns an annotation and whether it is set.
func (a Annotations) Lookup(name string) (string, bool) {
	value, ok := a[AnnotationPrefix+name]
	return value, ok
}

// Text returns an annotation, or "".
func (a Annotations) Text(name string) string { return a[AnnotationPrefix+name] }

// Bool returns a switch.
func (a Annotations) Bool(name string) bool {
	on, _ := strconv.ParseBool(a.Text(name))
	return on
}

// Number returns a number from 1 to highest, or 0.
func (a Annotations) Number(name string, highest int32) int32 {
	n, err := strconv.ParseInt(a.Text(name), 10, 32)
	if err != nil || n < 1 || n > int64(highest) {
		return 0
	}
	return int32(n)
}

// List returns a comma-separated annotation's trimmed entries.
func (a Annotations) List(name string) []string {
	var entries []string
	for entry := range strings.SplitSeq(a.Text(name), ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// https says whether the backend protocol is forced, and to which.
func (a Annotations) https() (https, forced bool) {
	protocol := strings.ToLower(a.Text(BackendProtocol))
	return protocol == "https", protocol == "https" || protocol == "http"
}

// validator returns what is wrong with a value, or "".
type validator func(value string) (problem string, refused bool)

func anything(string) (string, bool) { return "", false }

func boolean(value string) (string, bool) {
	if _, err := strconv.ParseBool(value); err != nil {
		return `must be "true" or "false"`, false
	}
	return "", false
}

// number accepts 1 to highest. AGIC ignores some values outside that, and passes others on.
func number(highest int64, passedOn bool) validator {
	return func(value string) (string, bool) {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 1 || n > highest {
			return fmt.Sprintf("must be plain digits, from 1 to %d", highest), err == nil && passedOn && n > highest
		}
		return "", false
	}
}

func matching(pattern, problem string, refused bool) validator {
	return func(value string) (string, bool) {
		if ok, _ := regexp.MatchString(pattern, value); !ok {
			return problem, refused
		}
		return "", false
	}
}

func wafPolicy(value string) (string, bool) {
	if !IsWAFPolicy(arm.ID(value)) {
		return "must be the full resource ID of a WAF policy", true
	}
	return "", false
}

var validators = map[string]validator{
	BackendProtocol: matching(`(?i)^https?$`, `must be "http" or "https"`, false),
	ProbeCodes:      matching(`^ *[2-4]\d\d(-[2-4]\d\d)? *(, *[2-4]\d\d(-[2-4]\d\d)? *)*$`, `must be codes or ranges from 200 to 499, such as "200-399,401"`, true),
	WAFPolicy:       wafPolicy,

	SSLRedirect: boolean, UsePrivateIP: boolean, "connection-draining": boolean,
	"cookie-based-affinity": boolean, "cookie-based-affinity-distinct-name": boolean,

	FrontendPort: number(64999, false), RulePriority: number(20000, false), ProbePort: number(65535, false),
	"connection-draining-timeout": number(3600, true), "request-timeout": number(86400, true),
	"health-probe-interval": number(86400, true), "health-probe-timeout": number(86400, true),
	"health-probe-unhealthy-threshold": number(20, true),

	BackendPath: anything, BackendHost: anything, ExtraHosts: anything, SSLCertificate: anything, SSLProfile: anything,
	RootCertificates: anything, RewriteSet: anything, RewriteResource: anything, ProbeHost: anything, ProbePath: anything,
}

// Mistakes lists bad values and misspelt keys, in the order of their keys.
func (a Annotations) Mistakes(source traffic.Source) []traffic.Mistake {
	var mistakes []traffic.Mistake
	for _, key := range slices.Sorted(maps.Keys(a)) {
		mistake := traffic.Mistake{Source: source, Key: key, Value: a[key]}
		prefix, name, _ := strings.Cut(key, "/")
		ours := prefix+"/" == AnnotationPrefix
		if validate := validators[name]; ours && validate != nil {
			mistake.Problem, mistake.Refused = validate(a[key])
		} else if ours || strings.HasPrefix(strings.ToLower(prefix), "appgw") && validate != nil || text.Nearest(prefix+"/", []string{AnnotationPrefix}) != "" {
			mistake.Problem = "is not an annotation that AGIC knows"
			if nearest := text.Nearest(name, slices.Collect(maps.Keys(validators))); nearest != "" {
				mistake.RightKey = AnnotationPrefix + nearest
			}
		}
		if mistake.Problem != "" {
			mistakes = append(mistakes, mistake)
		}
	}
	if a.Text(RewriteSet) != "" && a.Text(RewriteResource) != "" {
		mistakes = append(mistakes, traffic.Mistake{Source: source, Key: AnnotationPrefix + RewriteSet, Value: a.Text(RewriteSet),
			Problem: "is set beside " + RewriteResource + ", and then neither applies"})
	}
	if hosts := a.List(ExtraHosts); len(hosts) > mostHosts {
		mistakes = append(mistakes, traffic.Mistake{Source: source, Key: AnnotationPrefix + ExtraHosts, Value: a.Text(ExtraHosts),
			Problem: fmt.Sprintf("names more than the %d hosts that a listener takes", mostHosts)})
	}
	return mistakes
}
