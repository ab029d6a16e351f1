package network

import (
	"maps"
	"slices"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
)

// Wants lists the Azure paths that the answers so far rest on, and that the snapshot does not hold.
// The collector reads them and asks again, so what to read on the way out is decided here alone.
// An answer looks all of its independent inputs up before it gives up, so that they are read side by side.
func (n *Network) Wants() []arm.ID { return slices.Collect(maps.Values(n.wanted)) }

// WantedTags lists the service tags on whose ranges an answer hangs, and that the snapshot does not hold.
func (n *Network) WantedTags() []Tag { return slices.Collect(maps.Keys(n.wantedTags)) }

// read looks a path up, and wants it if it is not there.
func read[T any](n *Network, table snapshot.Table[T], path arm.ID) snapshot.Read[T] {
	found := table.At(path)
	if !found.OK() && path != "" {
		n.wanted[path.Key()] = path
	}
	return found
}

type resource interface{ ResourceID() arm.ID }

// readOne takes a resource from its subscription's list, where that was read and holds it, and else by itself.
// ARM leaves what the caller may not read out of a list, so only the read by itself can say why it is not there.
func readOne[T resource](n *Network, table snapshot.Table[[]T], id arm.ID) snapshot.Read[*T] {
	index := cached(n.indexes, id.Collection().Key(), func(list string) map[string]int {
		positions := map[string]int{}
		for i, item := range table.Get(list).Value {
			positions[item.ResourceID().Key()] = i
		}
		return positions
	})
	if i, ok := index[id.Key()]; ok {
		return snapshot.Found(&table.At(id.Collection()).Value[i])
	}
	own := read(n, table, id)
	if len(own.Value) == 0 && own.OK() {
		return snapshot.Missing[*T]()
	} else if !own.OK() {
		return snapshot.Without[*T](own)
	}
	return snapshot.Found(&own.Value[0])
}

// readAcross joins a collection's lists of several subscriptions. why says that one of them could not be read.
func readAcross[T any](n *Network, table snapshot.Table[[]T], subscriptions []arm.ID, collection string) (all []T, why string) {
	for _, subscription := range subscriptions {
		list := read(n, table, subscription.Provider(collection))
		if all = append(all, list.Value...); why == "" {
			why = list.Why()
		}
	}
	return all, why
}

// mostSubscriptions bounds a search from a network that has very many peers.
const mostSubscriptions = 10

// nearSubscriptions are those of the cluster, of some networks, and of what those are peered with.
func (n *Network) nearSubscriptions(vnets ...arm.ID) []arm.ID {
	ids := append([]arm.ID{n.s.NodeGroup}, vnets...)
	for _, id := range vnets {
		if vnet := n.s.VNets.At(id); vnet.OK() {
			for _, peering := range lists.Where(vnet.Value.Peerings, func(p arm.Part[arm.Peering]) bool { return !leadsToHub(p) }) {
				ids = append(ids, peering.Props.Remote.ID)
			}
		}
	}
	near := aks.Subscriptions(ids...)
	return near[:min(len(near), mostSubscriptions)]
}

// whyNot says why a resource that another refers to cannot be used, or is "".
func whyNot[T any](found snapshot.Read[T], id arm.ID) string {
	if found.Absent() {
		return id.Label() + " does not exist"
	}
	return found.Why()
}
