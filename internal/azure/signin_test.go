package azure_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/text"
)

type credentialFunc func(policy.TokenRequestOptions) (string, error)

func (f credentialFunc) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := f(options)
	return azcore.AccessToken{Token: token, ExpiresOn: time.Now().Add(time.Hour)}, err
}

// guarded is an ARM that answers 200 unless refuse returns a challenge.
func guarded(t *testing.T, signIn credentialFunc, refuse func(r *http.Request, token string) (code, challenge string)) *azure.Client {
	t.Helper()
	client, err := azure.New(azure.Options{Endpoint: "https://arm.invalid", Credential: signIn, Transport: demotest.Transport(func(r *http.Request) (*http.Response, error) {
		code, challenge := refuse(r, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		response := demotest.Refusal(r, http.StatusUnauthorized, code)
		response.Header.Set("WWW-Authenticate", challenge)
		if code == "" {
			response.StatusCode = http.StatusOK
		}
		return response, nil
	})})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestANewSignInIsUsedAfterARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		current := "revoked"
		client := guarded(t, func(policy.TokenRequestOptions) (string, error) { return current, nil }, func(_ *http.Request, token string) (string, string) {
			return text.If(token == "revoked", "InvalidAuthenticationToken", ""), `Bearer error="invalid_token"`
		})
		if _, err := client.Raw(t.Context(), demo.Group); err == nil || !strings.Contains(err.Error(), "az login") {
			t.Fatalf("got %v", err)
		}
		current = "new"
		time.Sleep(10 * time.Second)
		if _, err := client.Raw(t.Context(), demo.Group); err != nil {
			t.Error(err)
		}
	})
}

func TestAChallengeForAWriteKeepsTheTokenForReads(t *testing.T) {
	const claims = "eyJhIjoxfQ=="
	signIns := 0
	client := guarded(t, func(options policy.TokenRequestOptions) (string, error) {
		if options.Claims != "" {
			return "", errors.New("cannot")
		}
		signIns++
		return "plain", nil
	}, func(r *http.Request, _ string) (string, string) {
		return text.If(r.Method == http.MethodGet, "", "RequestDisallowedByAzure"), `Bearer error="insufficient_claims", claims="` + claims + `"`
	})
	_, err := client.Delete(t.Context(), demo.Group)
	if azure.Status(err) != http.StatusUnauthorized || !strings.HasSuffix(err.Error(), "az login --claims-challenge "+claims) {
		t.Errorf("got %v", err)
	}
	if _, err := client.Raw(t.Context(), demo.Group); err != nil || signIns != 1 {
		t.Errorf("got %v after %d sign-ins", err, signIns)
	}
}

func TestEachSubscriptionGetsItsOwnTenantsToken(t *testing.T) {
	const tenant, elsewhere = "11111111-2222-4333-8444-555555555555", "/subscriptions/elsewhere/resourceGroups/g"
	refusals := 0
	client := guarded(t, func(options policy.TokenRequestOptions) (string, error) { return "for" + options.TenantID, nil }, func(r *http.Request, token string) (string, string) {
		if (r.URL.Path == elsewhere) == (token == "for"+tenant) {
			return "", ""
		}
		refusals++
		return "InvalidAuthenticationTokenTenant", `Bearer authorization_uri="https://login.invalid/` + tenant + `", error="invalid_token"`
	})
	for _, id := range []arm.ID{elsewhere, demo.Group, elsewhere} {
		if _, err := client.Raw(t.Context(), id); err != nil || refusals != 1 {
			t.Errorf("%s: %v after %d refusals", id, err, refusals)
		}
	}
}

func TestThePersonsSignInComesBeforeTheMachines(t *testing.T) {
	machine := credentialFunc(func(policy.TokenRequestOptions) (string, error) { return "machine", nil })
	for cause, want := range map[error]string{
		nil: "person",
		errors.New("ERROR: Please run 'az login' to setup account"): "machine",
		errors.New("executable not found on path"):                  "machine",
		errors.New("AADSTS700082: the token has expired"):           "person",
	} {
		person := credentialFunc(func(policy.TokenRequestOptions) (string, error) { return "person", cause })
		if token, _ := (azure.PersonFirst{Person: person, Machine: machine}).GetToken(t.Context(), policy.TokenRequestOptions{}); token.Token != want {
			t.Errorf("after %v: got the %s's", cause, token.Token)
		}
	}
}

func TestASlowOrInterceptedSignInIsNotCalledAbsent(t *testing.T) {
	for cause, want := range map[string]string{"signal: killed": "did not answer in time", "[SSL: CERTIFICATE_VERIFY_FAILED]": "proxy"} {
		client := guarded(t, func(policy.TokenRequestOptions) (string, error) { return "", errors.New(cause) }, nil)
		if _, err := client.Raw(t.Context(), demo.Group); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "not signed in") {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestAnUnknownTypeHasNoDefaultVersion(t *testing.T) {
	client := guarded(t, nil, nil)
	if _, err := client.Raw(t.Context(), demo.Group.Provider("Microsoft.Sql/servers/one")); err == nil || !strings.Contains(err.Error(), "no api-version") {
		t.Errorf("got %v", err)
	}
}

func TestTheCloudFollowsTheAPIServer(t *testing.T) {
	for server, want := range map[string]string{
		"a-1.hcp.westeurope.azmk8s.io:443":                           "",
		"a-1.hcp.usgovvirginia.cx.aks.containerservice.azure.us:443": "AzureUSGovernment",
		"a-1.hcp.chinaeast2.cx.prod.service.azk8s.cn:443":            "AzureChinaCloud",
	} {
		if got := azure.CloudOf(server); got != want {
			t.Errorf("%s: got %q", server, got)
		}
	}
}
