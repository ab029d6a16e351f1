package appgw

import (
	"aksdoctor/checks"
	"aksdoctor/internal/traffic/agic"
)

func effect(what string, instance *agic.Instance) checks.Effect {
	return checks.Effect{What: what, Door: instance.Door}
}

// CannotStart is for an AGIC that exits as it starts.
func CannotStart(i *agic.Instance) checks.Effect { return effect("AGIC cannot start", i) }

// Frozen is for a gateway that would refuse AGIC's write again after a restart.
func Frozen(i *agic.Instance) checks.Effect { return effect("a restart would be refused again", i) }

// Contested is for a gateway that has two writers.
func Contested(i *agic.Instance) checks.Effect { return effect("the gateway has two writers", i) }

// ProvisioningFails is for a gateway that Azure cannot bring to the Succeeded state.
func ProvisioningFails(i *agic.Instance) checks.Effect {
	return effect("the gateway cannot be provisioned", i)
}

// RefusesAll is for a gateway that takes no write, whatever Azure's words for that are.
func RefusesAll(i *agic.Instance) checks.Effect { return effect("the gateway takes no write", i) }

// Refused is for a write that Azure refuses for a reason.
func Refused(i *agic.Instance, why Refusal) checks.Effect {
	return effect("Azure refuses AGIC: "+string(why), i)
}

// Refuses lists what follows when Azure refuses AGIC's writes for a reason.
func Refuses(i *agic.Instance, why Refusal) []checks.Effect {
	return []checks.Effect{Refused(i, why), Refused(i, AnyRefusal), checks.NotSyncing(i.Door)}
}

// Halts lists what follows from a fault that stops AGIC as it starts, however often it is restarted.
func Halts(i *agic.Instance) []checks.Effect {
	return []checks.Effect{CannotStart(i), checks.NotSyncing(i.Door), Frozen(i)}
}
