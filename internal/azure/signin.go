package azure

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// explicitSignIns are the variables by which someone chooses how to sign in.
var explicitSignIns = []string{"AZURE_TOKEN_CREDENTIALS", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"}

// newCredential signs in as the environment says, else as the person, else as the machine.
func newCredential(config cloud.Configuration) (azcore.TokenCredential, error) {
	anyTenant := []string{"*"} // only ARM names a tenant, and only the one of a subscription that was asked for
	chain, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions:              policy.ClientOptions{Cloud: config},
		AdditionallyAllowedTenants: anyTenant,
	})
	if err != nil || slices.ContainsFunc(explicitSignIns, func(name string) bool { return os.Getenv(name) != "" }) {
		return chain, err
	}
	person, err := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{AdditionallyAllowedTenants: anyTenant})
	return PersonFirst{person, chain}, err
}

// PersonFirst uses az's sign-in if there is one. One that has expired is not passed over for the machine's identity.
type PersonFirst struct{ Person, Machine azcore.TokenCredential }

// GetToken implements azcore.TokenCredential.
func (p PersonFirst) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := p.Person.GetToken(ctx, options)
	if err != nil && text.ContainsAny(err.Error(), "to setup account", "to set up an account", "not found on path", "executable not found") {
		return p.Machine.GetToken(ctx, options)
	}
	return token, err
}

// CloudOf names the cloud of an API server, or is "" for the public one.
func CloudOf(server string) string {
	switch host := (&url.URL{Host: strings.ToLower(server)}).Hostname(); {
	case strings.HasSuffix(host, ".azure.us"):
		return "AzureUSGovernment"
	case strings.HasSuffix(host, ".azk8s.cn"):
		return "AzureChinaCloud"
	}
	return ""
}

// tenants gives each subscription a token from its own tenant, and drops a token that ARM refuses.
// It runs after the SDK has added the default tenant's token.
type tenants struct {
	home   *sharedToken
	scope  string
	tokens sync.Map // tenant to *sharedToken
	owners sync.Map // subscription to its tenant's *sharedToken
}

var challengedTenant = regexp.MustCompile(`authorization_uri="https://[^/"]+/([0-9a-fA-F-]{36})"`)

func (t *tenants) Do(request *policy.Request) (*http.Response, error) {
	subscription := strings.ToLower(arm.ID(request.Raw().URL.Path).Subscription())
	known, isKnown := t.owners.Load(subscription)
	if isKnown {
		return t.sendAs(known.(*sharedToken), request)
	}
	response, err := t.sendAs(t.home, request)
	if Code(refusalOf(response)) != "InvalidAuthenticationTokenTenant" {
		return response, err
	}
	named := challengedTenant.FindStringSubmatch(response.Header.Get("WWW-Authenticate"))
	if named == nil || request.RewindBody() != nil {
		return response, err
	}
	token, _ := t.tokens.LoadOrStore(named[1], t.home.forTenant(named[1]))
	t.owners.Store(subscription, token)
	return t.sendAs(token.(*sharedToken), request)
}

func (t *tenants) sendAs(token *sharedToken, request *policy.Request) (*http.Response, error) {
	ctx := request.Raw().Context()
	if token != t.home {
		access, err := token.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{t.scope}})
		if err != nil {
			return nil, err
		}
		request.Raw().Header.Set("Authorization", "Bearer "+access.Token)
	}
	response, err := request.Clone(ctx).Next()
	// A token that only lacks multi-factor sign-in, or is for another tenant, still serves other requests.
	refused := refusalOf(response)
	if refused != nil && Code(refused) != "InvalidAuthenticationTokenTenant" && !strings.Contains(response.Header.Get("WWW-Authenticate"), "claims=") {
		token.refused.Store(true)
	}
	return response, err
}

// refusalOf is ARM's error if it refused the token, and otherwise nil.
func refusalOf(response *http.Response) error {
	if response == nil || response.StatusCode != http.StatusUnauthorized {
		return nil
	}
	return refusal(response)
}
