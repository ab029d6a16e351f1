package trace

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
)

const probeTimeout = 10 * time.Second

// Probe looks the target's host up and sends it one request, from this machine. It follows no redirect.
func (t *Trace) Probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	target, err := url.Parse(t.Target)
	if err != nil {
		t.add(Hop{Name: "DNS", State: Unknown, Detail: err.Error()})
		return
	}
	found, err := net.DefaultResolver.LookupHost(ctx, target.Hostname())
	switch detail := target.Hostname() + " is " + text.List(found, 4); {
	case err != nil:
		t.add(Hop{Name: "DNS", State: Broken, Detail: err.Error()})
		return
	case len(t.Addresses) > 0 && !slices.ContainsFunc(found, func(address string) bool { return slices.Contains(t.Addresses, address) }):
		t.add(Hop{Name: "DNS", State: Warning, Detail: detail + ", not " + text.List(t.Addresses, 2) + "; that is right only if a proxy stands in front"})
	default:
		t.add(Hop{Name: "DNS", State: OK, Detail: detail})
	}
	started := time.Now()
	answer, failed, err := ask(ctx, target)
	hop := Hop{Name: "Request", State: OK, Detail: fmt.Sprintf("%s in %s", answer, time.Since(started).Round(time.Millisecond))}
	if err != nil {
		hop.Detail = err.Error()
	}
	if failed || err != nil {
		hop.State = Broken
	}
	t.add(hop)
}

// LookUp gives a question's name the address that it has on this machine. It sends nothing to the destination.
func LookUp(ctx context.Context, q *network.Question) error {
	_, isService := q.To.Service()
	if _, isAddress := network.Prefix(q.To.Host); isAddress || isService {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", q.To.Host)
	if err != nil {
		return fmt.Errorf("this machine cannot resolve the name (%w); leave --probe out, or give the address", err)
	}
	q.To.Address = found[0].Unmap()
	return nil
}

func ask(ctx context.Context, target *url.URL) (answer string, failed bool, err error) {
	if target.Scheme == "udp" {
		return "not sent, since UDP need not answer", false, nil
	}
	if target.Scheme == "tcp" {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", target.Host)
		if err != nil {
			return "", true, err
		}
		return "connected", false, connection.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return "", true, err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", true, err
	}
	return response.Status, response.StatusCode >= http.StatusInternalServerError, response.Body.Close()
}
