package agic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// The vectors are from AGIC's own tests and fixtures.
func TestNames(t *testing.T) {
	var names agic.Names
	for got, want := range map[string]string{
		agic.Shorten(strings.Repeat("x", 81)):                                 strings.Repeat("x", 47) + "-21360fb332fac3e20710495d135a23d4",
		names.Listener(80, nil, false):                                        "fl-452c578b4f742bd7a3927c3caf2b604e",
		names.Listener(443, []string{"foo.baz"}, false):                       "fl-43577dd217dfc020e151430368b4c910",
		names.Pool(snapshot.Key{Namespace: "dev", Name: "app"}, "8080", 8080): "pool-dev-app-8080-bp-8080",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesFitAndAreRecognised(t *testing.T) {
	label := rapid.StringMatching(`[a-z][a-z0-9-]{0,62}`)
	demotest.Property(t, func(t *rapid.T) {
		names := agic.Names(rapid.StringMatching(`[0-9a-zA-Z-]{0,47}`).Draw(t, "prefix"))
		service, port := snapshot.Key{Namespace: label.Draw(t, "namespace"), Name: label.Draw(t, "service")}, rapid.Int32Range(1, 65534).Draw(t, "port")
		pool, listener := names.Pool(service, "http", port), names.Listener(port, []string{service.Name}, false)
		if len(pool) > 80 || len(listener) > 80 || !agic.IsPool(pool) || !agic.IsListener(listener) || pool == names.Pool(service, "http", port+1) {
			t.Fatalf("pool %s, listener %s", pool, listener)
		}
	})
}

func TestAGatewayThatAGICWroteIsInStep(t *testing.T) {
	hosts, paths := rapid.SampledFrom([]string{"", "a.example.com", "*.example.com"}), rapid.SampledFrom([]string{"/", "/*", "/a", "/a/b", "/b*"})
	demotest.Property(t, func(r *rapid.T) {
		w := demo.New()
		for i := range rapid.IntRange(1, 4).Draw(r, "ingresses") {
			name := fmt.Sprint("instance-", i)
			w.AddSite("any", name, hosts.Draw(r, "host"), paths.Draw(r, "path"))
			w.AddBackend("any", name, rapid.IntRange(0, 2).Draw(r, "pods"))
		}
		w.Sync()
		instance := agic.InstanceOf(demotest.Examine(t, demotest.Doctor(t, w, snapshot.Intent{})).All.Model.Doors[0])
		if len(instance.Differing(agic.InStep)) != len(instance.Routes) || len(instance.HandMade) > 0 {
			r.Fatalf("routes %+v, foreign %+v", instance.Routes, instance.HandMade)
		}
	})
}

func TestTheLastIngressOnAListenerDecidesOnItsRedirect(t *testing.T) {
	for name, want := range map[string]bool{"a-first": true, "z-last": false} {
		w := demo.New()
		w.AddSite("shop", name, "shop.example.com", "/more").Spec.TLS = w.Ingress("shop", "api").Spec.TLS
		instance := agic.InstanceOf(demotest.Examine(t, demotest.Doctor(t, w, snapshot.Intent{})).All.Model.Doors[0])
		if route := agic.NewRouting(instance.Wanted.Listeners).Resolve(traffic.Request{Host: "shop.example.com", Port: 80, Path: "/"}); (route.Redirect != "") != want {
			t.Errorf("with %s: %+v", name, route)
		}
	}
}

func FuzzAnnotations(f *testing.F) {
	f.Add("request-timeout", "90s")
	f.Add("hostname-extension", "a, b,,c,d,e,f")
	f.Add("health-probe-status-codes", "200-399,\x1b[2J")
	f.Fuzz(func(t *testing.T, name, value string) {
		annotations := agic.Annotations{agic.AnnotationPrefix + name: value, name: value}
		for _, mistake := range annotations.Mistakes(traffic.Source{}) {
			if mistake.Problem == "" || mistake.Value != value {
				t.Errorf("got %+v", mistake)
			}
		}
		if n := annotations.Number(name, 100); n < 0 || n > 100 || slices.Contains(annotations.List(name), "") {
			t.Errorf("number %d, list %q", n, annotations.List(name))
		}
	})
}
