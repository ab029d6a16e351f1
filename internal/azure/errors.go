package azure

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// Error is a request that ARM answered with a refusal.
type Error struct {
	Status  int
	Problem arm.Problem
	Subject arm.ID
}

func (e *Error) Error() string {
	switch action := e.Problem.LackedAction(); {
	case e.Problem.Code == "InvalidAuthenticationTokenTenant":
		return "Azure refused the sign-in, which is for another tenant; run: az login --tenant TENANT"
	case e.Status == http.StatusUnauthorized:
		return fmt.Sprintf("Azure refused the sign-in (%s); run: az login", e.code())
	case e.Problem.Code == "AuthorizationFailed" && action != "":
		scope, _, _ := strings.Cut(string(e.Subject), "/providers/Microsoft.Authorization/")
		return fmt.Sprintf("needs %s on %s", action, scope)
	case e.Status == http.StatusTooManyRequests:
		return fmt.Sprintf("Azure is throttling requests (%s); try again in a minute", e.code())
	}
	return strings.TrimSuffix(fmt.Sprintf("Azure answered %s for %s: %s", e.code(), e.Subject.Label(),
		text.Redact(e.Problem.Innermost().Message)), ": ")
}

func (e *Error) code() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", e.Status, e.Problem.Innermost().Code))
}

func refusal(response *http.Response) error {
	body, _ := runtime.Payload(response) // the status alone still tells the story
	refused := &Error{Status: response.StatusCode, Problem: arm.ParseProblem(body)}
	if response.Request != nil {
		refused.Subject = arm.ID(response.Request.URL.Path)
	}
	return refused
}

// Status is the HTTP status with which ARM refused a request, or 0 if it gave no answer.
func Status(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status
	}
	if _, ok := errors.AsType[*signInError](err); ok { // with no token, nothing was taken
		return http.StatusUnauthorized
	}
	return 0
}

// Code is ARM's code for a refusal, or "".
func Code(err error) string {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Problem.Code
	}
	return ""
}

// IsNotFound reports whether ARM said that the resource does not exist. A proxy's bare 404 says no such thing.
func IsNotFound(err error) bool {
	code := Code(err)
	return Status(err) == http.StatusNotFound && code != "SubscriptionNotFound" && text.ContainsAny(code, "NotFound", "DoesNotExist")
}

type signInError struct {
	cause error
	// claims is what ARM asked for beyond a plain sign-in.
	claims, tenant string
	timedOut       bool
}

func (e *signInError) Unwrap() error { return e.cause }

func (e *signInError) Error() string {
	login := "az login" + text.If(e.tenant == "", "", " --tenant "+e.tenant)
	switch cause := e.cause.Error(); {
	case e.claims != "":
		return "Azure wants multi-factor sign-in for this; run: " + login + " --claims-challenge " + base64.StdEncoding.EncodeToString([]byte(e.claims))
	case text.ContainsAny(cause, "CERTIFICATE_VERIFY_FAILED", "x509:"):
		return "the sign-in does not trust the certificate that it met, which is usually a proxy's; " +
			"set REQUESTS_CA_BUNDLE and SSL_CERT_FILE to a file that holds the proxy's root"
	case e.timedOut || text.ContainsAny(cause, "signal: killed"):
		return "the Azure sign-in did not answer in time; to see why, run: az account get-access-token --output none"
	case text.ContainsAny(cause, "ProxyError", "Max retries exceeded", "no such host"):
		return "the sign-in cannot reach Microsoft Entra ID; check the network or proxy"
	case text.ContainsAny(cause, "expired", "AADSTS70043", "AADSTS50173"):
		return "the Azure sign-in has expired; run: " + login
	case text.ContainsAny(cause, "AZURE_TOKEN_CREDENTIALS"):
		return "AZURE_TOKEN_CREDENTIALS names no credential; unset it, or set it to AzureCLICredential"
	case text.ContainsAny(cause, "AADSTS"):
		line, _, _ := strings.Cut(cause[strings.Index(strings.ToUpper(cause), "AADSTS"):], "\n")
		return "Azure refused the sign-in (" + text.Redact(line) + "); run: " + login
	case text.ContainsAny(cause, "Azure CLI not found", "AzureCLICredential: executable not found"):
		return "not signed in to Azure, and the Azure CLI is not installed; install it and run: az login"
	}
	return "not signed in to Azure; run: " + login
}

// explain turns an SDK error into one that says what to do.
func explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if refused, ok := errors.AsType[*azcore.ResponseError](err); ok && refused.RawResponse != nil {
		return refusal(refused.RawResponse)
	}
	if signIn, ok := errors.AsType[*signInError](err); ok {
		return signIn
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer from Azure in time (%w); check the network or proxy", context.DeadlineExceeded)
	}
	return fmt.Errorf("cannot reach Azure (%w); check the network or proxy", err)
}
