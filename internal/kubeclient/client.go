// Package kubeclient talks to the Kubernetes API server through client-go.
package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"aksdoctor/internal/httplog"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/text"
)

// client-go's own log lines would land in the middle of the screen.
func init() { klog.SetLogger(logr.Discard()) }

// Client reads and changes one cluster.
type Client struct {
	Context   string
	Namespace string // the context's own, for someone who may read no other
	Server    string
	// Host is the name that the API server has, which differs from Server's behind a tunnel.
	Host string
	rest *rest.RESTClient
}

// Options are kubectl's ways to choose a cluster.
type Options struct {
	Kubeconfig string
	Context    string
	// Plugins is set where the terminal is taken, so that a sign-in plugin may not use it.
	Plugins *Plugins
	Log     *slog.Logger
	// DialTimeout, if set, stands in for the constant of that name.
	DialTimeout time.Duration
}

const fetchKubeconfig = "az aks get-credentials --resource-group GROUP --name CLUSTER"

// ErrNoKubeconfig says that no cluster is configured at all.
var ErrNoKubeconfig = errors.New("no kubeconfig names a cluster; run: " + fetchKubeconfig)

func (o Options) load() (*clientcmdapi.Config, *clientcmd.ClientConfigLoadingRules, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	config, err := rules.Load()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the kubeconfig (%s); mend it, or run: %s", text.Redact(err.Error()), fetchKubeconfig)
	}
	if len(config.Contexts) == 0 {
		return nil, nil, ErrNoKubeconfig
	}
	return config, rules, nil
}

// Contexts lists the kubeconfig's contexts.
func (o Options) Contexts() ([]string, error) {
	config, _, err := o.load()
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(config.Contexts)), nil
}

// Connect finds the cluster as kubectl would. It sends nothing.
func Connect(o Options) (*Client, error) {
	file, rules, err := o.load()
	if errors.Is(err, ErrNoKubeconfig) && o.Context == "" {
		if config, inCluster := rest.InClusterConfig(); inCluster == nil {
			return New(config, text.InCluster, "", o.Log)
		}
	}
	if err != nil {
		return nil, err
	}
	name := cmp.Or(o.Context, file.CurrentContext)
	if file.Contexts[name] == nil {
		names := slices.Sorted(maps.Keys(file.Contexts))
		problem := fmt.Sprintf("the kubeconfig has no context %q.%s", name, text.Suggest(name, names))
		if name == "" {
			problem = "the kubeconfig has no current context."
		}
		return nil, fmt.Errorf("%s Pass --context with one of: %s", problem, text.List(names, 8))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("context %q is unusable (%w); run: %s", name, err, fetchKubeconfig)
	}
	config.Dial = (&dialer{Dialer: net.Dialer{Timeout: cmp.Or(o.DialTimeout, DialTimeout)}}).dial
	if config.ExecProvider != nil && config.BearerToken == "" && o.Plugins != nil {
		config = o.Plugins.serve(config)
	}
	return New(config, name, cmp.Or(file.Contexts[name].Namespace, metav1.NamespaceDefault), o.Log)
}

// New returns a client for a known server.
func New(config *rest.Config, contextName, namespace string, log *slog.Logger) (*Client, error) {
	// Only Status is decoded by scheme. The typed clients would register every API group at start-up.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.WarningHandler = "aksdoctor", -1, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return httplog.Wrap(next, log) })
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("context %q is unusable (%w); run: %s", contextName, err, fetchKubeconfig)
	}
	server := client.Get().URL()
	host := cmp.Or(config.ServerName, server.Hostname())
	return &Client{Context: contextName, Namespace: namespace, Server: server.Host, Host: host, rest: client}, nil
}

// Error is a failed request, worded for a person.
type Error struct {
	cause error
	words string
}

func (e *Error) Error() string { return e.words }
func (e *Error) Unwrap() error { return e.cause }

func (c *Client) explain(err error, verb string, ref kube.Ref) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	var words string
	link, unreachable := errors.AsType[*url.Error](err)
	plugin, pluginFailed := errors.AsType[*PluginError](err)
	switch {
	case pluginFailed:
		words = plugin.Error() + "; to sign in by hand, run: " + text.Kubectl(c.Context, "get", "nodes")
	case apierrors.IsForbidden(err) && !text.ContainsAny(err.Error(), "admission", "denied"):
		words = "needs " + ref.Right(verb)
	case apierrors.IsUnauthorized(err):
		words = "the cluster refused the kubeconfig's credentials, which may have expired; run: " + fetchKubeconfig
	case errors.Is(err, context.DeadlineExceeded):
		words = fmt.Sprintf("the API server at %s did not answer in time; check the VPN, and the cluster's authorized IP ranges", c.Server)
	case text.ContainsAny(err.Error(), "getting credentials"):
		words = "the kubeconfig's sign-in plugin failed; run: " + text.Kubectl(c.Context, "get", "nodes") + " (it shows why), or: az aks install-cli"
	case unreachable:
		words = fmt.Sprintf("cannot reach the API server at %s (%v); check the VPN, and that the cluster is running", c.Server, link.Err)
	default:
		words = fmt.Sprintf("could not %s %s: %s", verb, ref.Kind.Plural, text.Redact(err.Error()))
	}
	return &Error{err, words}
}

const retries = 2

func (c *Client) request(method string, ref kube.Ref) *rest.Request {
	prefix := path.Join("/apis", ref.Kind.Group, ref.Kind.Version)
	if ref.Kind.Group == "" {
		prefix = "/api/v1"
	}
	request := c.rest.Verb(method).AbsPath(prefix).NamespaceIfScoped(ref.Namespace, ref.Namespace != "").
		Resource(ref.Kind.Plural).MaxRetries(retries)
	if ref.Name != "" {
		request = request.Name(ref.Name)
	}
	return request
}
