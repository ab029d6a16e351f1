package reach

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
)

// blockedBy words a step that stops a flow, with the rule that would let it pass.
func blockedBy(p *checks.Pass, step network.Step, flow network.Flow, what string) checks.Finding {
	id, direction, protocol := step.Group.ID, text.If(step.Outbound, "Outbound", "Inbound"), text.If(flow.UDP, "Udp", "Tcp")
	f := checks.Finding{
		Subject:  checks.OnAzure(id),
		Detail:   what,
		Severity: checks.Error,
		Summary:  fmt.Sprintf("Security group %s blocks %s", id.Name(), what),
		Evidence: []string{fmt.Sprintf("rule %s (priority %d) denies %s %s from %s to %s on port %s",
			step.Rule, step.Priority, strings.ToLower(direction), strings.ToUpper(protocol), flow.From, flow.To, flow.Ports)},
		Advice: "Allow it ahead of that rule.",
	}
	rule, ok := newRule(p, step.Group, "allow-"+strings.ToLower(direction)+"-"+text.If(flow.Ports == network.AnyPort, "any", flow.Ports.String()), step.Priority)
	if !ok {
		f.Advice = "No priority ahead of that rule is free. Give it a higher number, and then allow the traffic ahead of it."
		return f
	}
	fromAzure := flow.From.Tag == network.GatewayManager || flow.From.Tag == network.LoadBalancer
	rule.Props = arm.SecurityRule{
		Priority: rule.Props.Priority, Access: "Allow", Direction: direction, Protocol: protocol,
		Source: flow.From.String(), SourcePort: "*",
		Destination: text.If(fromAzure, "*", flow.To.String()), Port: flow.Ports.String(),
	}
	if flow.Ports == network.AnyPort {
		rule.Props.Protocol = "*"
	}
	if plan := fixes.AllowInGroup(id, rule); p.NodeGroup.Contains(id) {
		f.Advice += " The group is AKS's own, so aksdoctor does not write to it; removing that rule is the better way."
		f.Snippet = plan.Commands()[0]
	} else {
		f.Fix = plan
		for _, other := range step.Group.Properties.Rules {
			isOvertaken := rule.Props.Priority < other.Props.Priority && other.Props.Priority < step.Priority
			if isOvertaken && strings.EqualFold(other.Props.Access, "Deny") && strings.EqualFold(other.Props.Direction, direction) {
				plan.Disrupts("It also comes before rule " + other.Name + ", and lets pass what that denies of this traffic.")
			}
		}
	}
	return f
}

type rules = []arm.Part[arm.SecurityRule]

// advised is the rules that findings tell the person to add, by security group.
var advised = checks.Once(func(*checks.Pass) map[string]rules { return map[string]rules{} })

// newRule picks a name and a priority that neither the group nor another finding's command has.
// az overwrites a rule of the same name.
func newRule(p *checks.Pass, group *arm.SecurityGroup, name string, ahead int) (rule arm.Part[arm.SecurityRule], ok bool) {
	const lowest, highest = 100, 4096
	takenNames, takenPriorities := map[string]bool{}, map[int]bool{}
	for _, other := range slices.Concat(group.Properties.Rules, advised(p)[group.ID.Key()]) {
		takenNames[strings.ToLower(other.Name)], takenPriorities[other.Props.Priority] = true, true
	}
	rule.Name, rule.Props.Priority = name, min(ahead-1, highest)
	for n := 2; takenNames[rule.Name]; n++ {
		rule.Name = fmt.Sprint(name, "-", n)
	}
	for takenPriorities[rule.Props.Priority] {
		rule.Props.Priority--
	}
	advised(p)[group.ID.Key()] = append(advised(p)[group.ID.Key()], rule)
	return rule, rule.Props.Priority >= lowest
}
