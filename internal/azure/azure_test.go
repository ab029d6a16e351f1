package azure_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/demo"
)

type credential struct {
	asked atomic.Int32
	err   error
}

func (c *credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	c.asked.Add(1)
	return azcore.AccessToken{Token: "secret-token", ExpiresOn: time.Now().Add(time.Hour)}, c.err
}

func serve(t *testing.T, signIn *credential, handler http.HandlerFunc) *azure.Client {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	client, err := azure.New(azure.Options{Endpoint: server.URL, Credential: signIn, Transport: server.Client().Transport, RetryDelay: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestTheTokenGoesOnlyToARM(t *testing.T) {
	other := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another host was asked for %s", r.URL) }))
	defer other.Close()
	signIn := &credential{}
	client := serve(t, signIn, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", other.URL+"/location")
		switch arm.ID(r.URL.Path).Name() {
		case "pages":
			fmt.Fprintf(w, `{"value":[],"nextLink":%q}`, other.URL+"/next")
		case "moved":
			w.WriteHeader(http.StatusTemporaryRedirect)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	_, byLink := azure.List[arm.Resource](t.Context(), client, "/subscriptions/s/pages", nil)
	_, byRedirect := client.Raw(t.Context(), "/subscriptions/s/moved")
	_, byID := client.Raw(t.Context(), arm.ID(other.URL+"/subscriptions/s"))
	_, byPoll := client.BackendHealth(t.Context(), demo.AppGatewayID)
	operation, err := client.StartGateway(t.Context(), demo.AppGatewayID)
	if err != nil {
		t.Fatal(err)
	}
	for i, err := range []error{byLink, byRedirect, byID, byPoll, client.Follow(t.Context(), operation, time.Millisecond, func(string) {})} {
		if err == nil || strings.Contains(err.Error(), "secret-token") {
			t.Errorf("way %d gave %v", i, err)
		}
	}
	if signIn.asked.Load() != 1 {
		t.Errorf("signed in %d times", signIn.asked.Load())
	}
}

func TestASignInFailureNamesTheNextCommand(t *testing.T) {
	for cause, want := range map[string]string{"AADSTS700082: The refresh token has expired": "has expired; run: az login", "Please run 'az login'": "not signed in to Azure; run: az login"} {
		client := serve(t, &credential{err: errors.New(cause)}, func(http.ResponseWriter, *http.Request) { t.Error("a request went out with no token") })
		if _, err := client.Raw(t.Context(), demo.AppGatewayID); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v", err)
		}
	}
}

func TestTheEndpointMustBeHTTPS(t *testing.T) {
	if _, err := azure.New(azure.Options{Endpoint: "http://127.0.0.1:1", Credential: &credential{}}); err == nil {
		t.Error("plain HTTP was accepted")
	}
}

func TestAFilterValueStaysAString(t *testing.T) {
	if got := azure.Filter("assignedTo(%s)", "x') or ('1").Get("$filter"); got != "assignedTo('x'') or (''1')" {
		t.Errorf("got %s", got)
	}
}
