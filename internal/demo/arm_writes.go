package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"aksdoctor/internal/arm"
)

func (w *World) write(r request, id arm.ID) reply {
	switch {
	case id.Kind() == "roleassignments":
		return w.writeAssignment(r, id)
	case id.Kind() == "securityrules" || id.Kind() == "virtualnetworklinks":
		return w.writePart(r, id)
	case id.Name() == "start":
		w.AppGateway.Operational = "Starting"
		return w.begin(r, http.StatusAccepted, func() { w.AppGateway.Operational = "Running" })
	case id.Kind() == "subnets":
		subnet := w.Subnet(id.Name())
		*subnet = arm.Subnet{}
		if json.Unmarshal(r.body, subnet) != nil {
			return armError(http.StatusBadRequest, "InvalidRequestContent", "")
		}
		return w.begin(r, http.StatusOK, func() { w.ProbeLog = nil })
	case w.Cluster.State.Busy():
		return armError(http.StatusConflict, "OperationNotAllowed", "Another operation is in progress.")
	case id.Is(w.Cluster.ID):
		return w.writeCluster(r)
	case id.Kind() == "agentpools":
		return w.writePool(r, id)
	}
	return armError(http.StatusMethodNotAllowed, "NotSimulated", string(id))
}

// begin starts a long-running operation, whose address holds the time at which it ends.
func (w *World) begin(r request, status int, done func()) reply {
	const paces = 2
	w.after(paces, done)
	out := jsonReply(status, struct{}{})
	out.header.Set("Azure-AsyncOperation", fmt.Sprintf("https://%s%s/operations/%d", cmp.Or(r.URL.Host, r.Host), Subscription, time.Now().Add(paces*w.Pace).UnixNano()))
	out.header.Set("Location", out.header.Get("Azure-AsyncOperation"))
	return out
}

func (w *World) operation(id arm.ID) reply {
	status := arm.Succeeded
	if end, _ := strconv.ParseInt(id.Name(), 10, 64); time.Now().UnixNano() < end {
		status = "Reconciling"
	}
	return jsonReply(http.StatusOK, map[string]arm.State{"status": status})
}

func (w *World) writeAssignment(r request, id arm.ID) reply {
	existing := w.assignment(id)
	if r.Method == http.MethodDelete {
		if existing >= 0 {
			w.Assignments = slices.Delete(w.Assignments, existing, existing+1)
		}
		return jsonReply(http.StatusOK, struct{}{})
	}
	var assignment arm.RoleAssignment
	if json.Unmarshal(r.body, &assignment) != nil {
		return armError(http.StatusBadRequest, "InvalidRequestContent", "")
	}
	assignment.ID, assignment.Scope = id, id[:strings.LastIndex(id.Key(), "/providers/")]
	if slices.ContainsFunc(w.Assignments, func(a arm.RoleAssignment) bool { return a.Grant == assignment.Grant }) {
		return armError(http.StatusConflict, "RoleAssignmentExists", "The role assignment already exists.")
	}
	w.Assignments, w.granted[id.Key()] = append(w.Assignments, assignment), time.Now()
	w.after(2, w.balance)
	return jsonReply(http.StatusCreated, assignment)
}

func (w *World) writeCluster(r request) reply {
	if r.Header.Get("If-Match") != w.Cluster.ETag {
		return armError(http.StatusPreconditionFailed, "PreconditionFailed", "The ETag does not match.")
	}
	var cluster arm.Cluster
	if json.Unmarshal(r.body, &cluster) != nil {
		return armError(http.StatusBadRequest, "InvalidRequestContent", "")
	}
	cluster.State, cluster.ETag = arm.Updating, fmt.Sprint("etag-", w.next())
	cluster.Network.LoadBalancer.Effective = w.Cluster.Network.LoadBalancer.Effective
	*w.Cluster = cluster
	return w.begin(r, http.StatusOK, w.Reconcile)
}

type agentPool struct {
	arm.Resource
	Properties json.RawMessage `json:"properties"`
}

// pool serves a pool that was added, as the cluster has it now.
func (w *World) pool(id arm.ID) reply {
	added, ok := w.resources[id.Key()].(agentPool)
	if !ok {
		return armError(http.StatusNotFound, "ResourceNotFound", "")
	}
	if i := slices.IndexFunc(w.Cluster.Pools, func(p arm.Pool) bool { return p.Name == id.Name() }); i >= 0 {
		added.Properties, _ = jsonpatch.MergePatch(added.Properties, encode(w.Cluster.Pools[i])) // both are valid JSON
	}
	return jsonReply(http.StatusOK, added)
}

func (w *World) writePool(r request, id arm.ID) reply {
	if r.Method == http.MethodDelete {
		return w.begin(r, http.StatusAccepted, func() {
			w.Delete(id)
			w.RemovePool(id.Name())
		})
	}
	if w.resources[id.Key()] != nil || slices.ContainsFunc(w.Cluster.Pools, func(p arm.Pool) bool { return p.Name == id.Name() }) {
		return armError(http.StatusPreconditionFailed, "PreconditionFailed", "The pool exists.")
	}
	w.Put(id, agentPool{named(id), json.RawMessage(gjson.GetBytes(r.body, "properties").Raw)})
	return w.begin(r, http.StatusCreated, func() {
		w.AddPool(id.Name(), "User")
		w.StartAGIC()
	})
}
