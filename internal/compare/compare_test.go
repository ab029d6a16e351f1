package compare_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"aksdoctor/checks"
	"aksdoctor/internal/compare"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/manifest"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/trace"
)

// cluster has AGIC, ingress-nginx and a GatewayClass. Each test lays its own routes over it.
type cluster struct {
	tb   testing.TB
	live *doctor.Diagnosis
}

func newCluster(tb testing.TB) cluster {
	tb.Helper()
	w := demo.New()
	w.Secure("shop", "storefront", 1000*time.Hour, "*.example.com")
	w.InstallNginx()
	w.AddCustom(kube.GatewayClasses, "", "plain", "controllerName: example.com/gateway")
	return cluster{tb, demotest.Examine(tb, demotest.Doctor(tb, w, snapshot.Intent{}))}
}

func (c cluster) side(door, manifests string) compare.Side {
	set, err := manifest.Read([]string{"-"}, strings.NewReader(manifests), "shop")
	if err != nil {
		c.tb.Fatal(err)
	}
	p, _ := (&doctor.Doctor{Source: doctor.Saved{Snapshot: c.live.Snapshot}}).Preview(c.tb.Context(), c.live, set, doctor.Options{})
	found, frontend, err := trace.FindDoor(p.Applied, door)
	if err != nil {
		c.tb.Fatal(err)
	}
	return compare.Side{Result: p.Applied.All, Door: found, Frontend: frontend}
}

type route struct {
	host, path, service string
	exact               bool
}

func ingresses(class, annotations string, routes ...route) string {
	var b strings.Builder
	for i, r := range routes {
		fmt.Fprintf(&b, `{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "r%05d", "annotations": {%s}}, "spec": {
			"ingressClassName": %q, "rules": [{"host": %q, "http": {"paths": [{"path": %q, "pathType": %q,
			"backend": {"service": {"name": %q, "port": {"number": 80}}}}]}}]}}`,
			i, annotations, class, r.host, r.path, map[bool]string{true: "Exact", false: "Prefix"}[r.exact], r.service)
	}
	return b.String()
}

func gateway(filters string, routes ...route) string {
	var b strings.Builder
	fmt.Fprintf(&b, `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "new"}, "spec": {
		"gatewayClassName": %q, "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}, {"name": "https", "port": 443, "protocol": "HTTPS",
		"tls": {"certificateRefs": [{"name": "storefront-tls"}]}}]}}`, "plain")
	for i, r := range routes {
		fmt.Fprintf(&b, `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "r%05d"}, "spec": {
			"parentRefs": [{"name": "new"}], "hostnames": [%q], "rules": [{"filters": [%s], "matches": [{"path": {"type": %q, "value": %q}}],
			"backendRefs": [{"name": %q, "port": 80}]}]}}`,
			i, r.host, filters, map[bool]string{true: "Exact", false: "PathPrefix"}[r.exact], r.path, r.service)
	}
	return b.String()
}

func changes(c *compare.Comparison) []string {
	var all []string
	for _, d := range c.Differences {
		if d.Severity != checks.Info {
			all = append(all, string(d.Kind)+" "+d.Example)
		}
	}
	return all
}

func TestTheTrapsOfAMove(t *testing.T) {
	const nginx = `"nginx.ingress.kubernetes.io/`
	c, api := newCluster(t), route{host: "a.example.com", path: "/api", service: "api"}
	stripped := route{host: api.host, path: "/api(/|$)(.*)", service: "api"}
	secured := strings.Replace(ingresses("nginx", nginx+`ssl-redirect": "false"`, route{host: "shop.example.org", path: "/", service: "api"}),
		`"rules"`, `"tls": [{"hosts": ["shop.example.org"], "secretName": "later"}], "rules"`, 1) +
		`{"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "later"}, "spec": {"dnsNames": ["shop.example.org"]}}`
	for name, move := range map[string]struct{ door, old, new, want string }{
		"faithful":       {"nginx", ingresses("nginx", "", api), gateway("", api), ""},
		"lost":           {"nginx", ingresses("nginx", "", api), gateway("", route{api.host, "/api", "api", true}), "lost https://a.example.com/api/x"},
		"a rewrite":      {"nginx", ingresses("nginx", nginx+`rewrite-target": "/$2"`, stripped), gateway("", api), "rewrite https://a.example.com/api/"},
		"a sign-in":      {"nginx", ingresses("nginx", nginx+`auth-url": "https://x"`, api), gateway("", api), "opened https://a.example.com/api"},
		"an allow-list":  {"nginx", ingresses("nginx", nginx+`whitelist-source-range": "10.0.0.0/8"`, api), gateway("", api), "opened https://a.example.com/api"},
		"a sign-in kept": {"nginx", ingresses("nginx", nginx+`auth-url": "https://x"`, api), gateway(`{"type": "ExternalAuth"}`, api), ""},
		"a certificate":  {"nginx", secured, gateway("", route{host: "shop.example.org", path: "/", service: "api"}), "certificate https://shop.example.org/"},
		"the slash":      {"nginx", ingresses("nginx", "", route{api.host, "/docs/", "api", true}), gateway("", route{api.host, "/docs/", "api", true}), "lost https://a.example.com/docs"},
		"AGIC's prefix":  {"agw-shop", ingresses("azure-application-gateway", "", api), gateway("", api), "lost http://a.example.com/apix"},
		"AGIC's WAF": {"agw-shop", ingresses("azure-application-gateway", `"appgw.ingress.kubernetes.io/waf-policy-for-path": "/x"`, api),
			gateway("", api), "opened http://a.example.com/api"},
	} {
		t.Run(name, func(t *testing.T) {
			got := changes(compare.Doors(c.side(move.door, move.old), c.side("shop/new", move.new)))
			if move.want == "" && len(got) > 0 || move.want != "" && !slices.Contains(got, move.want) {
				t.Errorf("got %q, want %q", got, move.want)
			}
		})
	}
}

func TestADoorNeverDiffersFromItselfAndAPlantedChangeIsFound(t *testing.T) {
	c := newCluster(t)
	routes := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) route {
		return route{
			host:    rapid.SampledFrom([]string{"a.example.com", "b.example.com", "*.wild.example.com"}).Draw(t, "host"),
			path:    "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "B", "x"}), 0, 3).Draw(t, "segments"), "/"),
			service: "api", exact: rapid.Bool().Draw(t, "exact"),
		}
	}), 1, 60, func(r route) string { return r.host + r.path })
	demotest.Property(t, func(t *rapid.T) {
		door, write := "nginx", func(routes ...route) string { return ingresses("nginx", "", routes...) }
		if rapid.Bool().Draw(t, "as a Gateway") {
			door, write = "shop/new", func(routes ...route) string { return gateway("", routes...) }
		}
		original := routes.Draw(t, "routes")
		before := c.side(door, write(original...))
		if same := compare.Doors(before, c.side(door, write(original...))); len(same.Differences) > 0 {
			t.Fatalf("it differs from itself: %+v", same.Differences)
		}
		planted := slices.Clone(original)
		victim := &planted[rapid.IntRange(0, len(planted)-1).Draw(t, "victim")]
		victim.service = "storefront"
		got := changes(compare.Doors(before, c.side(door, write(planted...))))
		if !slices.ContainsFunc(got, func(change string) bool {
			return strings.HasPrefix(change, "backend ") && strings.HasSuffix(change, ".com"+victim.path)
		}) {
			t.Fatalf("%+v was changed, and the differences are %q", *victim, got)
		}
	})
}

func BenchmarkCompare(b *testing.B) {
	c := newCluster(b)
	for _, size := range []int{1000, 10000} {
		for _, hosts := range []int{1, size} {
			routes := make([]route, size)
			for i := range routes {
				routes[i] = route{host: fmt.Sprint("h", i%hosts, ".example.com"), path: fmt.Sprint("/api/v1/p", i), service: "api"}
			}
			b.Run(fmt.Sprintf("routes=%d/hosts=%d", size, hosts), func(b *testing.B) {
				for b.Loop() {
					if got := compare.Doors(c.side("nginx", ingresses("nginx", "", routes...)), c.side("shop/new", gateway("", routes...))); got.Changes() {
						b.Fatal(changes(got))
					}
				}
			})
		}
	}
}
