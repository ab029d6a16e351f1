package collect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/kubeclient"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// readNodes reads the system nodes, which are few and name the node group.
func (r *round) readNodes() {
	system := r.listNodes("kubernetes.azure.com/mode=system")
	// AKS Automatic keeps its system nodes in a subscription of Microsoft's.
	nodes := slices.DeleteFunc(slices.Clone(system.Value), snapshot.Node.Hosted)
	if system.OK() && len(nodes) == 0 {
		nodes = slices.DeleteFunc(slices.Clone(r.allNodes().Value), snapshot.Node.Hosted)
	}
	r.update(func(s *snapshot.Snapshot) {
		s.SystemNodes = system
		for _, node := range nodes {
			s.NodeGroup = cmp.Or(s.NodeGroup, node.Group)
		}
	})
}

func (r *round) allNodes() snapshot.Read[[]snapshot.Node] {
	r.once("nodes", func() {
		nodes := r.listNodes("")
		r.update(func(s *snapshot.Snapshot) { s.Nodes = nodes })
	})
	return r.view().Nodes
}

func (r *round) listNodes(labels string) snapshot.Read[[]snapshot.Node] {
	nodes, err := list(r, kubeclient.Query{Ref: kube.Nodes.In(""), Labels: labels}, snapshot.NewNode)
	slices.SortFunc(nodes, func(a, b snapshot.Node) int { return cmp.Compare(a.Name, b.Name) })
	r.update(func(s *snapshot.Snapshot) { s.Unreachable = text.Line(kubeclient.NoConnection(err)) })
	return listed(nodes, err)
}

const nameIt = "pass --subscription, --resource-group and --name"

func (r *round) readCluster() {
	r.nodes()
	known := r.view()
	if known.Cluster.OK() {
		r.update(func(s *snapshot.Snapshot) { s.Unproven = r.Settled.Unproven })
		return
	}
	var subscription sync.WaitGroup
	if id := known.NodeGroup.SubscriptionID(); known.NodeGroup != "" {
		subscription.Go(func() {
			read := outcome(azure.Get[arm.Subscription](r.ctx, r.Azure, id))
			r.update(func(s *snapshot.Snapshot) { s.Subscription = read })
		})
	}
	cluster, err := r.findCluster(known)
	if azure.IsNotFound(err) {
		err = fmt.Errorf("%w; check the cluster's name with: az aks list -o table", err)
	}
	subscription.Wait()
	r.update(func(s *snapshot.Snapshot) {
		s.Cluster = listed(cluster, err)
		if err == nil {
			unproven, mismatch := prove(known, r.host(), cluster)
			if known.NodeGroup.Is(cluster.NodeGroupID()) {
				r.Memory.RememberID(cluster.ID)
			}
			s.Unproven, r.mismatch = unproven, cmp.Or(mismatch, r.mismatch)
			s.NodeGroup = cluster.NodeGroupID()
		} else if azure.IsNotFound(err) && r.Target.Name != "" {
			r.mismatch = err
		}
	})
}

func (r *round) host() string {
	if r.Kube == nil {
		return ""
	}
	return r.Kube.Host
}

func isAKSHost(name string) bool {
	return text.ContainsAny(name, ".azmk8s.io", ".aks.containerservice.azure.us", ".azk8s.cn")
}

// prove shows that the kubeconfig and Azure mean one cluster, so that a fix cannot land on another.
func prove(s *snapshot.Snapshot, host string, cluster *arm.Cluster) (unproven string, err error) {
	switch {
	case s.NodeGroup.Is(cluster.NodeGroupID()), isAKSHost(host) && cluster.Serves(host), s.NodeGroup == "" && cluster.Serves(host), s.Server == "":
		return "", nil
	case s.NodeGroup != "" || isAKSHost(host) || len(s.Nodes.Value) > 0:
		return "", fmt.Errorf("context %q is not cluster %s; pass the right --context, or run: %s", s.Context, cluster.Name,
			text.Command("az", "aks", "get-credentials", "--subscription", cluster.ID.Subscription(), "--resource-group", cluster.ID.Group(), "--name", cluster.Name))
	}
	return fmt.Sprintf("context %q could not be shown to be cluster %s (%s)", s.Context, cluster.Name,
		cmp.Or(s.SystemNodes.Why(), "it has no nodes")), nil
}

func (r *round) findCluster(known *snapshot.Snapshot) (*arm.Cluster, error) {
	target := r.Target
	subscription := cmp.Or(target.Subscription, known.NodeGroup.Subscription())
	switch {
	case target.Name != "" && target.Group != "" && isGUID(subscription):
		id := arm.GroupID(subscription, target.Group).Provider("Microsoft.ContainerService/managedClusters/" + target.Name)
		return azure.Get[arm.Cluster](r.ctx, r.Azure, id)
	case target.Name != "":
		return r.search(subscription, "is called "+target.Name, func(c arm.Cluster) bool { return strings.EqualFold(c.Name, target.Name) })
	case known.NodeGroup != "":
		group, err := azure.Get[arm.Group](r.ctx, r.Azure, known.NodeGroup)
		if err == nil && group.ManagedBy.Kind() == "managedclusters" {
			return azure.Get[arm.Cluster](r.ctx, r.Azure, group.ManagedBy)
		} else if err != nil && azure.Status(err) != 403 {
			return nil, err
		}
		return r.search(subscription, "has these nodes", func(c arm.Cluster) bool { return c.NodeGroupID().Is(known.NodeGroup) })
	case len(known.Nodes.Value) > 0 && !isAKSHost(r.host()):
		return nil, fmt.Errorf("context %q is not an AKS cluster; choose another with: kubectl config get-contexts, and pass --context", known.Context)
	}
	if id := r.Memory.ID(); id != "" {
		if cluster, err := azure.Get[arm.Cluster](r.ctx, r.Azure, id); !azure.IsNotFound(err) {
			return cluster, err
		}
	}
	if isAKSHost(r.host()) {
		what := "has this API server, so it may have been deleted or made anew"
		return r.search(subscription, what, func(c arm.Cluster) bool { return c.Serves(r.host()) })
	}
	return nil, errors.New("without its nodes the cluster cannot be found in Azure; " + nameIt)
}

func isGUID(s string) bool { return len(s) == 36 && strings.Count(s, "-") == 4 }

// search looks through one subscription, given by ID or name, or through all.
func (r *round) search(subscription, what string, matches func(arm.Cluster) bool) (*arm.Cluster, error) {
	scopes := []arm.ID{arm.ID("/subscriptions/" + subscription)}
	if !isGUID(subscription) {
		all, err := azure.List[arm.Subscription](r.ctx, r.Azure, "/subscriptions", nil)
		if err != nil {
			return nil, err
		}
		scopes = nil
		for _, s := range all {
			if subscription == "" || strings.EqualFold(s.DisplayName, subscription) {
				scopes = append(scopes, s.ID)
			}
		}
	}
	var mu sync.Mutex
	var found []arm.Cluster
	var failure error
	each(scopes, func(scope arm.ID) {
		clusters, err := azure.List[listedCluster](r.ctx, r.Azure, scope.Provider("Microsoft.ContainerService/managedClusters"), nil)
		mu.Lock()
		defer mu.Unlock()
		failure = cmp.Or(failure, err)
		for _, c := range clusters {
			if c.Cluster.Complete() && matches(c.Cluster) && (r.Target.Group == "" || strings.EqualFold(c.ID.Group(), r.Target.Group)) {
				found = append(found, c.Cluster)
			}
		}
	})
	switch len(found) {
	case 0:
		return nil, cmp.Or(failure, fmt.Errorf("no AKS cluster that you may read %s; check the sign-in with: az account show, or %s", what, nameIt))
	case 1:
		return &found[0], nil
	}
	return nil, fmt.Errorf("more than one cluster %s; %s", what, nameIt)
}

// listedCluster lets a half-made neighbour not spoil the search.
type listedCluster struct{ arm.Cluster }

func (c listedCluster) Complete() bool { return c.ID != "" }

// readNamespace makes sure that the namespace of -n exists. Someone who may not ask gets the benefit of the doubt.
func (r *round) readNamespace() {
	name := r.Intent.Namespace
	if name == "" || r.Kube == nil || r.AllowsNewNamespace {
		return
	}
	if !r.lacksNamespace(name) && len(validation.IsDNS1123Label(name)) == 0 {
		return
	}
	names, _ := list(r, kubeclient.Query{Ref: kube.Namespaces.In("")}, (*corev1.Namespace).GetName) // only to suggest one
	r.update(func(*snapshot.Snapshot) {
		r.mismatch = fmt.Errorf("context %q has no namespace %q.%s To list them, run: %s", r.Kube.Context, name,
			text.Suggest(name, names), text.Kubectl(r.Kube.Context, "get", "namespaces"))
	})
}

func (r *round) lacksNamespace(name string) bool {
	return getObject[corev1.Namespace](r, kube.Namespaces.Named("", name)).Absent()
}
