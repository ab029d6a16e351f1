package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

var gatewayConfigOverwritten = &Check{Doc{
	ID: "gateway-config-overwritten", Hop: Gateway, Title: "The gateway has the routes that the Ingresses call for",
	Reads: "The gateway's listeners, rules and pools, beside what AGIC would write; the activity log, for the last writer.",
	Means: "Routes that the Ingresses call for are not on the gateway. Either something else replaced them, which AGIC does not notice, or AGIC has not caught up with a change.",
	Fix:   "Restarts AGIC. Where another tool wrote the gateway, it also shows the ignore_changes block that keeps that from happening again.",
}, func(p *Pass) {
	for _, site := range p.routed() {
		for _, pair := range site.Differing(agic.Unread) {
			p.unknown(pair.Wanted.Backend.Unknown)
		}
		gone := site.Differing(agic.Gone)
		if len(gone) == 0 {
			continue
		}
		gateway := site.Gateway.Value
		writer, byOther := p.lastWriter(site)
		byTool := wasReplacedByTool(site, byOther)
		f := Finding{Subject: onAzure(gateway.ID), Site: site, Severity: Error, Hosts: hostsOf(gone), because: []effect{notSyncing(site)},
			Summary: fmt.Sprintf("Gateway %s lacks %d of its %s", gateway.Name, len(gone), text.Count(len(site.Routes), "route")),
			Evidence: []string{writer, "routes that are gone: " + text.List(urls(gone), mostLines),
				quoted("pools that are gone", text.List(lostPools(site, gone), mostLines))},
			Advice: "The gateway is behind the Ingresses, and nothing shows that another tool replaced its routes."}
		if byTool {
			f.Advice = "A Terraform or Bicep run usually does this. AGIC does not notice, and touching an Ingress does not help."
		}
		if byTool && site.Write.Applied && len(gone) == len(site.Routes) {
			f.Summary = fmt.Sprintf("Gateway %s was overwritten, and every Ingress on it is down", gateway.Name)
		}
		settled := slices.ContainsFunc(gone, func(pair agic.Pair) bool { return !p.recent(pair.Wanted.Backend.Ingress.Changed, time.Minute) })
		if !site.Write.Refused && (!settled || gateway.State.Busy() || p.justStarted(site)) {
			p.report(f.pending(text.Count(len(gone), "route") + " on the way to gateway " + gateway.Name))
			continue
		}
		f.Fix = restart(site, nil)
		if f.Fix != nil {
			f.Fix.Title = "Restart AGIC, which writes the routes again"
			if byTool {
				f.Fix.Lasting = fixes.IgnoreChanges()
			}
		}
		p.report(f)
	}
}}

// wasReplacedByTool reports whether the gateway shows the hand of something that is no AGIC.
func wasReplacedByTool(site *agic.Site, writtenByOther bool) bool {
	pools := arm.Names(site.Gateway.Value.Pools)
	hasOtherPool := slices.ContainsFunc(pools, func(name string) bool { return !agic.IsPool(name) })
	hasOwnListener := slices.ContainsFunc(site.Live, func(l *agic.Listener) bool { return agic.IsListener(l.Name) })
	neverWritten := site.Gateway.Value.Tags.AGICVersion == "true" // AGIC made it, with placeholders of its own
	return hasOtherPool && (writtenByOther || !hasOwnListener && !neverWritten)
}

func lostPools(site *agic.Site, gone []agic.Pair) []string {
	return names(gone, func(pair agic.Pair) string {
		if pool := pair.Wanted.Pool; site.Pools.Named(pool).Name == "" && pool != agic.Names(site.Prefix).DefaultPool() {
			return pool
		}
		return ""
	})
}

// lastWriter names who last changed the gateway. The log has no user agent, so it cannot say "Terraform".
func (p *Pass) lastWriter(site *agic.Site) (evidence string, isOther bool) {
	activity := p.Activity.At(site.GatewayID)
	last := lastWrite(activity.Value, func(a arm.Activity) bool { return a.Status.Value == string(arm.Succeeded) })
	switch identity := site.Identity(p.Snapshot).Value; {
	case activity.Unknown():
		return "the last writer is unknown: " + activity.Why(), false
	case last.Time.IsZero():
		return "the activity log shows no write in the last week; it lags by up to 20 minutes", false
	case last.Caller == identity.PrincipalID || last.Claims.AppID != "" && strings.EqualFold(last.Claims.AppID, site.WantedClientID()):
		return "the last write in the activity log is AGIC's, at " + last.Time.Format(time.RFC3339) + "; the log lags by up to 20 minutes", false
	}
	return fmt.Sprintf("last written %s ago by another principal, %s%s", text.Span(p.Since(last.Time)), last.Caller, quoted(", application", last.Claims.AppID)), true
}

var gatewayForeignConfig = &Check{Doc{
	ID: "gateway-foreign-config", Hop: Gateway, Title: "The gateway has no hand-made route for AGIC to erase",
	Reads: "The gateway's routes that AGIC did not write, and the prohibited targets.",
	Means: "A hand-made route or TCP listener leads to addresses, names, machines or a redirect, and AGIC's next write erases it. A placeholder that leads nowhere does not count.",
	Fix:   "Advice. Every fix that wakes AGIC lists these among its losses.",
}, func(p *Pass) {
	for _, site := range p.sitesWhere(func(s *agic.Site) bool { return !p.unknown(p.foreignUnknown(s)) && s.Gateway.OK() }) {
		if len(site.Foreign) == 0 {
			continue
		}
		p.report(Finding{Subject: onAzure(site.GatewayID), Site: site, Severity: Warning, Hosts: hostsOf(site.Foreign),
			Summary: "AGIC's next write erases " + text.Count(len(site.Foreign), "hand-made route"),
			Evidence: capped(names(site.Foreign, func(pair agic.Pair) string {
				if pair.Live.Redirect != "" {
					return pair.URL() + " redirects, by " + pair.Live.Redirect
				}
				machines := names(site.Pools.Named(pair.Live.Pool).Props.NICs, func(nic arm.Ref) string { return nic.ID.Parent().Name() })
				return fmt.Sprintf("%s goes to pool %s: %s", pair.URL(), pair.Live.Pool, brief(slices.Concat(pair.Servers, machines)))
			})),
			Advice: "Move them to a gateway of their own, or run AGIC from Helm in shared mode with a prohibited target for each host."})
	}
}}

func (f *facts) foreignUnknown(site *agic.Site) string {
	return cmp.Or(site.Gateway.Why(), f.targetsUnknown(site))
}
