package doctor

import (
	"fmt"
	"strings"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// Coverage says how much of the cluster's routing a diagnosis speaks for.
type Coverage struct {
	Routes    int `json:"routes"`
	Doors     int `json:"frontDoors"`
	Unclaimed int `json:"unclaimedRoutes,omitempty"`
	// Unread is what was not checked, such as "7 IngressRoutes".
	Unread []string `json:"unread,omitempty"`
	Line   string   `json:"line"`
}

// Routes lists every route, or those of the namespace that -n names.
func (d *Diagnosis) Routes() []traffic.Entry {
	return lists.Where(d.All.Model.Entries(), func(entry traffic.Entry) bool {
		source := entry.Route.Source
		return d.Intent.Namespace == "" || source.Meta != nil && source.Namespace == d.Intent.Namespace
	})
}

// Coverage counts the routes that were checked, and names those that were not.
func (d *Diagnosis) Coverage() Coverage {
	var c Coverage
	doors := map[*traffic.Door]bool{}
	for _, entry := range d.Routes() {
		if entry.Door == d.All.Model.Unclaimed {
			c.Unclaimed++
		} else {
			c.Routes, doors[entry.Door] = c.Routes+1, true
		}
	}
	for _, door := range d.All.Model.Doors {
		if d.Intent.Namespace == "" {
			doors[door] = true
		}
	}
	c.Doors, c.Unread = len(doors), text.Lines(d.unread())
	c.Line = fmt.Sprintf("%s behind %s checked", text.Count(c.Routes, "route"), text.Count(c.Doors, "front door"))
	if c.Unclaimed > 0 {
		c.Line += fmt.Sprintf(", and %d with no controller", c.Unclaimed)
	}
	if len(c.Unread) > 0 {
		c.Line += "; " + strings.Join(c.Unread, ", ") + " not read"
	}
	return c
}

func (d *Diagnosis) unread() []string {
	unread := []string{
		text.If(d.Ingresses.OK(), "", "Ingresses"),
		text.If(d.LoadBalancers.OK(), "", "LoadBalancer Services"),
		text.If(d.Partial == "" || d.Intent.Namespace != "", "", "other namespaces"),
		text.If(d.GatewayAPI.Why() == "", "", "the Gateway API"),
		text.If(d.UnreadKinds.OK(), "", "other kinds of route"),
	}
	for _, door := range d.All.Model.Doors {
		if door.Kind == traffic.Proxy && door.Proxies == nil {
			unread = append(unread, "the proxies of "+door.Name)
		}
	}
	for _, kind := range d.UnreadIn(d.Intent.Namespace) {
		unread = append(unread, text.If(kind.Objects.OK(), text.Count(len(kind.Objects.Value), kind.Kind), "kind "+kind.Kind))
	}
	return lists.Distinct(unread)
}
