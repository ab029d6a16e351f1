package network

import (
	"net/netip"
	"slices"
	"strings"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
)

// family is a kind of Azure service that its host names give away.
type family struct {
	tag      Tag
	suffixes []string
	// endpoint is the service endpoint that leads there, and collection lists those whose own firewall is modelled.
	endpoint, collection string
}

const azureCloud, storage Tag = "azurecloud", "storage"

var families = []family{
	{"azurekeyvault", []string{".vault.azure.net", ".vault.usgovcloudapi.net", ".vault.azure.cn"},
		"Microsoft.KeyVault", "Microsoft.KeyVault/vaults"},
	{storage, storageSuffixes(),
		"Microsoft.Storage", "Microsoft.Storage/storageAccounts"},
	{"azurecontainerregistry", []string{".azurecr.io", ".azurecr.us", ".azurecr.cn"},
		"Microsoft.ContainerRegistry", "Microsoft.ContainerRegistry/registries"},
	{tag: "sql", suffixes: []string{".database.windows.net", ".database.azure.com"}, endpoint: "Microsoft.Sql"},
	{tag: "azurecosmosdb", suffixes: []string{".documents.azure.com", ".cosmos.azure.com"}, endpoint: "Microsoft.AzureCosmosDB"},
	{tag: "azureresourcemanager", suffixes: []string{".management.azure.com", ".management.usgovcloudapi.net", ".management.chinacloudapi.cn"}},
	{tag: "azureactivedirectory", suffixes: []string{".login.microsoftonline.com", ".login.microsoftonline.us", ".login.chinacloudapi.cn"}},
	{tag: azureCloud, suffixes: []string{".azmk8s.io", ".aks.containerservice.azure.us", ".service.azk8s.cn"}},
}

func storageSuffixes() []string {
	var suffixes []string
	for _, service := range []string{"blob", "dfs", "file", "queue", "table", "web"} {
		for _, cloud := range []string{"windows.net", "usgovcloudapi.net", "chinacloudapi.cn"} {
			suffixes = append(suffixes, "."+service+".core."+cloud)
		}
	}
	return suffixes
}

func familyOf(host string) family {
	found, _ := lists.First(families, func(f family) bool {
		return slices.ContainsFunc(f.suffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) || host == suffix[1:] })
	})
	return found
}

// isServiceTag tells a tag that stands for ranges of Azure's from those that depend on where they are used.
func (t Tag) isServiceTag() bool {
	return t != "" && !slices.Contains([]Tag{anywhere, Internet, VirtualNetwork, LoadBalancer, GatewayManager}, t)
}

// destination says how much of a rule's or a route's ranges and tags take in the far end of one flow.
type destination struct {
	Place
	n *Network
	// unread is why something that might have mattered could not be read, and tags are the service tags among that.
	unread string
	tags   []Tag
}

// wideBits is the length up to which a public range holds too much for a name to be taken as outside it.
const wideBits = 8

// inRange judges a name whose address is not known. Such a name counts as the Internet.
func (d *destination) inRange(p netip.Prefix) overlap {
	switch {
	case !p.Addr().Is4() || Within(privateRanges, p) || p.Contains(probeSource) && p.IsSingleIP():
		return none
	case p.Bits() <= wideBits:
		return unseen
	}
	return byAddress
}

func (d *destination) inTag(tag Tag) overlap {
	if d.Range.IsValid() {
		_, holds := d.tagRange(tag)
		return holds
	}
	name, region, _ := strings.Cut(string(tag), ".")
	own := familyOf(d.Host).tag
	isOwn := own != "" && (Tag(name) == own || Tag(name) == azureCloud)
	isAnothers := own != "" || Tag(name) != azureCloud && slices.ContainsFunc(families, func(f family) bool { return f.tag == Tag(name) })
	switch {
	case isOwn && (region == "" || d.Region != ""):
		return when(region == "" || region == d.Region, all)
	case !isOwn && isAnothers:
		return none
	}
	return d.perhaps()
}

// perhaps is the answer where only unpublished contents could tell. A pod that fails on the host settles it.
func (d *destination) perhaps() overlap {
	return when(!d.n.failsOn(d.Host), unseen)
}

func (n *Network) failsOn(host string) bool {
	return cached(n.failing, host, func(string) bool {
		return slices.ContainsFunc(n.s.FailedCalls.Value, func(call snapshot.FailedCall) bool { return call.Host == host && !call.IsVague })
	})
}

// tagRange returns the longest range of a service tag that holds the address.
func (d *destination) tagRange(tag Tag) (longest netip.Prefix, holds overlap) {
	if Within(privateRanges, d.Range) {
		return longest, none
	}
	ranges := d.n.s.ServiceTags.Get(string(tag))
	if !ranges.OK() {
		d.tags, d.unread = append(d.tags, tag), "the ranges of service tag "+string(tag)+": "+whyNot(ranges, "it")
		return longest, unseen
	}
	for _, p := range cached(d.n.tagRanges, tag, func(Tag) []netip.Prefix { return Prefixes(ranges.Value...) }) {
		if Covers(p, d.Range) && p.Bits() > longest.Bits() {
			longest, holds = p, all
		}
	}
	return longest, holds
}

// settle tells a step that stayed open what was not read for it. Only then are the tags' megabytes worth reading.
func (d *destination) settle(step *Step) {
	// An API server has one lasting address, and owners often allow just that.
	if step.Access == Blocked && step.Unless.Priority > 0 && familyOf(d.Host).tag == azureCloud {
		step.Decision = Decision{Access: Unseen, Rule: step.Unless.Rule, Priority: step.Unless.Priority}
	}
	if step.Access != Unseen || step.Unknown != "" {
		return
	}
	step.Unknown = d.unread
	for _, tag := range d.tags {
		d.n.wantedTags[tag] = true
	}
}
