package terraform

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"aksdoctor/internal/lists"
)

// releases lists the Helm releases of a chart.
func (c *configuration) releases(chart string) []*resource {
	return lists.Where(c.ofType(helmType), func(r *resource) bool { return strings.Contains(r.values.get("chart").text(), chart) })
}

func (c *configuration) helmAGICs() []*resource { return c.releases("ingress-azure") }

// settingArguments are those of a release that give it values. A later one wins.
var settingArguments = []string{"values", "set", "set_list", "set_sensitive"}

// setting is a release's value at a dotted path, however it is given.
func (r *resource) setting(path string) value {
	found := absent
	for _, document := range r.values.get("values").items() {
		if own := decoded(document).get(path); !own.IsNull() {
			found = own
		}
	}
	// A list of objects is set member by member, as in path[0].key.
	members := map[string]attributes{}
	for _, argument := range settingArguments[1:] {
		for _, set := range r.values.get(argument).items() {
			rest, isBelow := strings.CutPrefix(set.get("name").text(), path)
			position, member, isMember := strings.Cut(rest, "].")
			switch {
			case !set.get("name").literal().IsKnown():
				return unknown
			case isBelow && rest == "":
				found = set.get("value")
			case isBelow && isMember:
				members[position] = lists.WithEntry(members[position], member, set.get("value").Value)
			}
		}
	}
	if len(members) == 0 {
		return found
	}
	var list []cty.Value
	for _, position := range slices.Sorted(maps.Keys(members)) {
		list = append(list, cty.ObjectVal(members[position]))
	}
	for _, earlier := range found.items() {
		list = append(list, earlier.Value)
	}
	return value{cty.TupleVal(list)}
}

// writes says whether a release of AGIC is told to write a gateway.
func (r *resource) writes(gateway *resource) truth {
	if id := r.setting("appgw.applicationGatewayID"); id.set() == yes {
		return same(id.text(), gateway.id())
	}
	return sameText(r.setting("appgw.name").text(), gateway.named("name"))
}

// tolerates says whether a release of AGIC may run on a node with a taint, which is written key=value:effect.
func (r *resource) tolerates(taint string) truth {
	pair, effect, _ := strings.Cut(taint, ":")
	key, wanted, _ := strings.Cut(pair, "=")
	answer := no
	for _, toleration := range r.setting("kubernetes.tolerations").items() {
		emptyOr := func(member, with string) truth {
			given := toleration.literal().get(member)
			return max(given.set().not(), min(given.set(), sameText(given.text(), with)))
		}
		given := toleration.literal().get("value")
		hasValue := max(certain(toleration.get("operator").text() == "Exists"), min(maybe, certain(!toleration.isSettled())),
			certain(to(cty.String)([]value{given}).text() == wanted))
		answer = max(answer, min(emptyOr("key", key), emptyOr("effect", effect), hasValue))
	}
	return answer
}
