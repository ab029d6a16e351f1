package trace

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// ParseURL reads what a person types: a URL, or a host with an optional port and path.
func ParseURL(typed string) (*url.URL, error) {
	address := strings.TrimSpace(typed)
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	target, err := url.Parse(address)
	if err == nil {
		_, err = strconv.ParseUint(cmp.Or(target.Port(), "0"), 10, 16)
	}
	if err != nil || target.Hostname() == "" || !slices.Contains([]string{"", "http", "https", "tcp", "udp"}, target.Scheme) {
		return nil, errors.New("that is not a URL to trace; write one like https://shop.example.com/api or tcp://203.0.113.9:8883")
	}
	target.User, target.Fragment, target.Host = nil, "", strings.ToLower(target.Host)
	return target, nil
}

// Query is a request to trace.
type Query struct {
	URL    *url.URL
	Method string
	Header textproto.MIMEHeader
	// Via is the address or name of the one door to go through.
	Via string
}

// ParseHeaders reads headers as curl takes them.
func ParseHeaders(lines []string) (textproto.MIMEHeader, error) {
	header := textproto.MIMEHeader{}
	for i, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) { // the line may hold a credential, so it is not quoted
			return nil, fmt.Errorf("header %d is not a name, a colon and a value; write it like: -H 'X-Canary: always'", i+1)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

// Request traces a URL through each door that serves it. One with no scheme is HTTPS if its host has a certificate.
func Request(d *doctor.Diagnosis, q Query) (Trace, error) {
	// A query can hold a secret, so it is matched and never shown.
	shown := url.URL{Scheme: q.URL.Scheme, Host: q.URL.Host, Path: q.URL.Path}
	request := traffic.Request{Host: strings.TrimSuffix(q.URL.Hostname(), "."), Path: cmp.Or(q.URL.Path, "/"), Query: q.URL.Query()}
	request.Method, request.Header = strings.ToUpper(q.Method), q.Header
	dialled := request.Host
	if named := q.Header.Get("Host"); named != "" {
		request.Host = strings.ToLower((&url.URL{Host: named}).Hostname())
	}
	if shown.Scheme == "" {
		isSecure := shown.Port() == "443" || shown.Port() != "80" && hasCertificate(d.All.Model, request.Host)
		shown.Scheme = text.If(isSecure, "https", "http")
	}
	request.Protocol = traffic.Protocol(shown.Scheme)
	port, _ := strconv.ParseUint(shown.Port(), 10, 16)
	request.Port = cmp.Or(int32(port), request.Protocol.DefaultPort(), 80)

	t := newTracer(newVerdicts(d), shown.String())
	entrances, err := t.entrances(request, dialled, q.Via)
	if err != nil {
		return Trace{}, err
	}
	t.IsServed = names(&d.All.Model.Unclaimed.Ignored, request.Host)
	for _, e := range entrances {
		t.IsServed = t.IsServed || isNamedBy(e.door, request.Host) || isAt(d.Snapshot, e.door, dialled)
		first := len(t.Hops)
		t.walk(e, request)
		for i := range t.Hops[first:] {
			t.Hops[first+i].Door = text.If(len(entrances) > 1, text.Line(e.door.Name), "")
		}
	}
	if named, _ := traffic.UnreadFor(&d.Kube, request.Host); len(entrances) == 0 {
		t.nowhere(request)
	} else if len(named) > 0 && q.Via == "" && t.State != Unknown {
		t.hop("Other routes", Unknown, text.Brief(named)+" names this host too, and that kind is not modelled")
	}
	return t.finish(), nil
}

func hasCertificate(model *traffic.Model, host string) bool {
	isSecure := func(l *traffic.Listener) bool {
		return len(l.Hosts) > 0 && l.Certificate != nil && !l.Certificate.StandIn
	}
	isFor := func(c *traffic.Certificate) bool { return slices.Contains(c.Hosts, host) }
	return slices.ContainsFunc(append(slices.Clip(model.Doors), model.Unclaimed), func(door *traffic.Door) bool {
		return slices.ContainsFunc(slices.Concat(door.Wanted.For(host), door.Ignored.For(host)), isSecure) || slices.ContainsFunc(door.Certificates, isFor)
	})
}

// Routes returns a function that traces a request for one route, through that route's own door.
// Its traces leave the findings out, which makes it cheap enough for every route.
func Routes(d *doctor.Diagnosis) func(traffic.Entry) Trace {
	verdicts := newVerdicts(d)
	return func(entry traffic.Entry) Trace {
		t, request := newTracer(verdicts, entry.URL()), entry.Example()

		if entry.Door == d.All.Model.Unclaimed {
			t.request = request
			t.leftOut(entry.Match)
		} else {
			t.walk(entranceOf(entry.Door, request, ""), request)
		}
		return t.Trace
	}
}
