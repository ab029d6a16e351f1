package snapshot

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The objects of AKS's CoreDNS.
var (
	DNSService   = Key{metav1.NamespaceSystem, "kube-dns"}
	CustomDNSMap = Key{metav1.NamespaceSystem, "coredns-custom"}
)

// CustomDNS is one key of CoreDNS's custom ConfigMap. Its text can hold a credential, and is not kept.
type CustomDNS struct {
	Key string `json:"key"`
	// IsIgnored says that CoreDNS does not load it, and that no other key refers to it.
	IsIgnored bool `json:"isIgnored,omitzero"`
	// Problem is why CoreDNS refuses it, or "".
	Problem string     `json:"problem,omitzero"`
	Blocks  []DNSBlock `json:"blocks,omitzero"`
}

// DNSBlock is a server block, or what an override adds to the default one.
type DNSBlock struct {
	Zones []string `json:"zones"`
	// Forward is the first server that it sends questions to, or "".
	Forward string `json:"forward,omitzero"`
}

// NewCustomDNS reads CoreDNS's custom ConfigMap.
func NewCustomDNS(config *corev1.ConfigMap) []CustomDNS {
	var all []CustomDNS
	everything := strings.Join(slices.Collect(maps.Values(config.Data)), "\n")
	served := map[string]bool{".": true}
	for _, key := range slices.Sorted(maps.Keys(config.Data)) {
		custom := CustomDNS{Key: key}
		switch {
		case strings.HasSuffix(key, ".server"):
			custom.read(config.Data[key], served)
		case strings.HasSuffix(key, ".override"):
			custom.read(". {\n"+config.Data[key]+"\n}", map[string]bool{})
		default:
			custom.IsIgnored = !strings.Contains(everything, "/"+key)
		}
		all = append(all, custom)
	}
	return all
}

// read takes in the blocks of a Corefile. served holds the zones that earlier blocks have taken.
func (c *CustomDNS) read(corefile string, served map[string]bool) {
	depth := 0
	for line := range strings.Lines(corefile) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		switch opens := slices.Index(words, "{"); {
		case depth == 0 && opens > 0:
			c.open(words[:opens], served)
		case depth == 1 && len(words) > 2 && words[0] == "forward" && len(c.Blocks) > 0:
			c.forward(words[1], words[2])
		case depth == 1 && opens > 0 && strings.HasSuffix(words[0], ":53"):
			c.Problem = "it has a server block inside another; such a block needs a key of its own that ends in .server"
		}
		for _, word := range words {
			depth += map[string]int{"{": 1, "}": -1}[word]
		}
		if depth < 0 {
			break
		}
	}
	if depth != 0 {
		c.Problem = "its braces do not match, or one has no space beside it"
	}
}

func (c *CustomDNS) open(addresses []string, served map[string]bool) {
	var block DNSBlock
	for _, address := range addresses {
		zone := strings.TrimSuffix(strings.TrimPrefix(strings.Trim(strings.ToLower(address), ","), "dns://"), ":53")
		if zone != "." {
			zone = strings.TrimSuffix(zone, ".")
		}
		if served[zone] {
			c.Problem = "it serves zone " + zone + " on port 53, which another block does already"
		}
		served[zone], block.Zones = true, append(block.Zones, zone)
	}
	c.Blocks = append(c.Blocks, block)
}

func (c *CustomDNS) forward(zone, server string) {
	server = strings.TrimSuffix(strings.TrimPrefix(server, "dns://"), ":53")
	if zone == "." {
		c.Blocks[len(c.Blocks)-1].Forward = server
		return
	}
	own := DNSBlock{Zones: []string{strings.TrimSuffix(strings.ToLower(zone), ".")}, Forward: server}
	c.Blocks = slices.Insert(c.Blocks, len(c.Blocks)-1, own)
}
