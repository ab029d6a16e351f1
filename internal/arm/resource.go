package arm

import (
	"slices"
	"strings"
	"time"
)

// Resource is what all resources share.
type Resource struct {
	ID       ID     `json:"id,omitzero"`
	Name     string `json:"name,omitzero"`
	Location string `json:"location,omitzero"`
	Tags     Tags   `json:"tags,omitzero"`
}

// Complete reports whether a reply held enough to judge by. A hollow reply is a failed read, not an empty resource.
func (r Resource) Complete() bool { return r.ID != "" }

// ResourceID lets code that takes any resource get at its ID.
func (r Resource) ResourceID() ID { return r.ID }

// Region is the location as host names and service tags spell it.
func (r Resource) Region() string { return strings.ToLower(strings.ReplaceAll(r.Location, " ", "")) }

// In reports whether the resource is in a region, which ARM spells both "westeurope" and "West Europe".
func (r Resource) In(location string) bool {
	return r.Region() == Resource{Location: location}.Region()
}

// Tags are the tags that Azure, AKS and AGIC give a meaning.
type Tags struct {
	AGICVersion    string `json:"managed-by-k8s-ingress,omitzero"`
	AGICCluster    ID     `json:"ingress-for-aks-cluster-id,omitzero"`
	CreatedBy      string `json:"created-by,omitzero"`
	NetworkControl string `json:"EnhancedNetworkControl,omitzero"`
	AKSManagedType string `json:"aks-managed-type,omitzero"`
	Service        string `json:"k8s-azure-service,omitzero"`
}

// Ref points at another resource.
type Ref struct {
	ID ID `json:"id,omitzero"`
}

// IDs returns what refs point at.
func IDs(refs []Ref) []ID {
	var ids []ID
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	return ids
}

// Has reports whether ids holds id.
func Has(ids []ID, id ID) bool { return slices.ContainsFunc(ids, id.Is) }

// SKU is a resource's size or tier.
type SKU struct {
	Name     string `json:"name,omitzero"`
	Tier     string `json:"tier,omitzero"`
	Capacity int    `json:"capacity,omitzero"`
}

// State is a provisioningState.
type State string

// The states that end an operation, and the usual one between them.
const (
	Succeeded State = "Succeeded"
	Failed    State = "Failed"
	Canceled  State = "Canceled"
	Updating  State = "Updating"
)

// Busy reports whether an operation is under way. The text for that is free, so it is whatever is not an end.
func (s State) Busy() bool { return s != "" && s != Succeeded && s != Failed && s != Canceled }

// Subscription is an Azure subscription.
type Subscription struct {
	Resource
	DisplayName string `json:"displayName,omitzero"`
}

// Group is a resource group.
type Group struct {
	Resource
	ManagedBy ID `json:"managedBy,omitzero"`
}

// Deployment is an ARM deployment, which is how AGIC creates a gateway.
type Deployment struct {
	Resource
	DeploymentProperties `json:"properties"`
}

// DeploymentProperties is a deployment's outcome.
type DeploymentProperties struct {
	State     State     `json:"provisioningState,omitzero"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Error     Problem   `json:"error,omitzero"`
}

// Activity is an entry of the activity log.
type Activity struct {
	Caller string `json:"caller,omitzero"`
	Claims struct {
		AppID string `json:"appid,omitzero"`
	} `json:"claims,omitzero"`
	Time        time.Time `json:"eventTimestamp,omitzero"`
	Resource    ID        `json:"resourceId,omitzero"`
	Correlation string    `json:"correlationId,omitzero"`
	Status      Word      `json:"status,omitzero"`
	Operation   Word      `json:"operationName,omitzero"`
}

// Complete implements the check for hollow replies.
func (a Activity) Complete() bool { return !a.Time.IsZero() }

// Word is Azure Monitor's wrapper for a name.
type Word struct {
	Value string `json:"value,omitzero"`
}

// Metric is one of Azure Monitor's metrics.
type Metric struct {
	Name   Word     `json:"name,omitzero"`
	Series []Series `json:"timeseries,omitzero"`
}

// Complete implements the check for hollow replies.
func (m Metric) Complete() bool { return m.Name.Value != "" }

// Series is a metric's points for one value of its dimensions.
type Series struct {
	Dimensions []Word  `json:"metadatavalues,omitzero"`
	Points     []Point `json:"data,omitzero"`
}

// Point is a metric's sum over one interval.
type Point struct {
	Total float64 `json:"total"`
}

// Lock is a management lock.
type Lock struct {
	Resource
	Properties struct {
		Level string `json:"level"`
	} `json:"properties"`
}
