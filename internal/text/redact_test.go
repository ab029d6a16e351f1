package text_test

import (
	"fmt"
	"strings"
	"testing"

	"aksdoctor/internal/text"
)

func TestCredentialsAreRedactedByShape(t *testing.T) {
	for _, line := range []string{
		"proxyconnect tcp: http://svc:hunter2@proxy.example.com:3128",
		"postgres://app:p@hunter2@db.example.com/shop",
		"amqp://app:a/hunter2@mq.example.com",
		"https://hunter2@git.example.com/repo",
		"AccountName=x;AccountKey=hunter2;",
		"GET /live?token=hunter2&sig=hunter2",
		"/api/health?code=hunter2",
		"/ready?key=hunter2",
		"pwd=hunter2 api_key=hunter2",
		"DB_PASS=hunter2",
		`{"secret": "a b hunter2"}`,
		`{"apiKey":"a\"hunter2"}`,
		`body="{\"client_secret\":\"a hunter2\"}"`,
		`admin_password = "a hunter2"`,
		"password: hunter2 was refused",
		"token: hunter2",
		"X-Api-Key: hunter2",
		"Authorization: Basic hunter2",
		`Authorization: Digest username="a", response="hunter2"`,
		`{"Authorization":["SharedKey a:hunter2"]}`,
		"Cookie: session=hunter2",
		"az login --password hunter2",
		"-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
	} {
		got := text.Redact(line)
		if strings.Contains(got, "hunter2") || text.Redact(got) != got {
			t.Errorf("%s became %s, and then %s", line, got, text.Redact(got))
		}
	}
}

func TestEvidenceIsNotRedacted(t *testing.T) {
	for _, line := range []string{
		"Error getting Azure token: AADSTS70021: No matching federated identity record found",
		"Error getting Azure token: DefaultAzureCredential: failed to acquire a token",
		`Code="AuthorizationFailed" Message="The client does not have authorization to perform action 'a/b/write'"`,
		`secret "shop-tls" not found`,
		"Unable to find the secret associated to secretId: [shop/shop-tls]",
		"1 node(s) had untolerated taint {CriticalAddonsOnly: true}",
		"written by oncall@example.com through https://management.example.com/a",
		"/healthz?verbose=1",
	} {
		if got := text.Redact(line); got != line {
			t.Errorf("%s became %s", line, got)
		}
	}
}

func TestRedactKnowsLessCommonShapes(t *testing.T) {
	const secret = "zq9x7"
	for _, shape := range []string{
		`SECRET_KEY_BASE=%s`, `db_password_prod = "%s"`, `PASSWORD2=%s`, `secret_value=%s`, `{"secretText":"%s"}`, `{User:bob Password:%s}`,
		`map[client_secret:%s]`, `secret_key: %s`, `private_key: %s`, `{"key":"%s"}`, `/cb?jwt=%s`, `password = sensitive("%s")`,
		`{"password":["%s"]}`, `password=ab,%s`, `redis://:ab/%s@db`, `bob:%s@tcp(db:3306)/shop`,
	} {
		if got := text.Redact(fmt.Sprintf(shape, secret)); strings.Contains(got, secret) {
			t.Errorf("%s became %s", shape, got)
		}
	}
	for _, plain := range []string{"toleration key=CriticalAddonsOnly", "secretName=shop-tls", "--token-file=/var/run/x"} {
		if got := text.Redact(plain); got != plain {
			t.Errorf("%s became %s", plain, got)
		}
	}
}
