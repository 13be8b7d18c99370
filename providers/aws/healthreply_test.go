package aws

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"pgregory.net/rapid"
)

func healthDocument(members ...string) string {
	return `<DescribeTargetHealthResponse xmlns="http://elasticloadbalancing.amazonaws.com/doc/2015-12-01/">
  <DescribeTargetHealthResult>
    <TargetHealthDescriptions>` + strings.Join(members, "\n") + `</TargetHealthDescriptions>
  </DescribeTargetHealthResult>
  <ResponseMetadata><RequestId>1</RequestId></ResponseMetadata>
</DescribeTargetHealthResponse>`
}

// answering is an account whose every call gets the document.
func answering(document string) *account {
	return &account{elb: elb.New(elb.Options{
		Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1:1"), Credentials: aws.AnonymousCredentials{}, RetryMaxAttempts: 1,
		HTTPClient: smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(document))}, nil
		}),
	})}
}

// forSDK makes a document that scanHealth leaves alone.
func forSDK(document string) string { return "<!-- -->" + document }

func TestHealthIsReadAsTheSDKReadsIt(t *testing.T) {
	oneOf := func(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
	member := rapid.Custom(func(t *rapid.T) string {
		parts := []string{
			"<Target>" + oneOf(t, "<Id>i-1</Id>", "\n <Id>i-2</Id>\n") + oneOf(t, "", "<Port>30081</Port>") + oneOf(t, "", "<AvailabilityZone/>") + "</Target>",
			"<TargetHealth>" + oneOf(t, "<State>healthy</State>", "<State>draining</State>") +
				oneOf(t, "", "<Reason>Target.Timeout</Reason>", "<Reason>Target.NotRegistered</Reason>") +
				oneOf(t, "", "<Description>a &lt;b&gt; > c</Description>") + "</TargetHealth>",
			oneOf(t, "", "<HealthCheckPort>10256</HealthCheckPort>"),
			oneOf(t, "", "<AdministrativeOverride><State>no_override</State><Reason>AdministrativeOverride.NoOverride</Reason></AdministrativeOverride>"),
			oneOf(t, "", "<Later><member><Target><Id>i-9</Id></Target></member></Later>"),
		}
		return "<member>" + strings.Join(rapid.Permutation(parts).Draw(t, "order"), "") + "</member>"
	})
	group := targetGroup{arn: "arn", nodePort: 30080}
	rapid.Check(t, func(rt *rapid.T) {
		document := oneOf(rt, "", `<?xml version="1.0"?>`) + healthDocument(rapid.SliceOfN(member, 0, 4).Draw(rt, "members")...)
		if _, plain := scanHealth([]byte(document), 0); !plain {
			rt.Fatal("it was left to the SDK")
		}
		got, err := answering(document).targetHealth(t.Context(), group)
		want, sdkErr := answering(forSDK(document)).targetHealth(t.Context(), group)
		if err != nil || sdkErr != nil || !slices.Equal(got, want) {
			rt.Fatalf("got %v, %v; the SDK got %v, %v", got, err, want, sdkErr)
		}
		cut := document[:rapid.IntRange(0, len(document)-1).Draw(rt, "cut")]
		if targets, plain := scanHealth([]byte(cut), 0); plain {
			rt.Fatalf("took %v from a document that was cut short", targets)
		}
	})
}

func TestUnusualXMLIsLeftToTheSDK(t *testing.T) {
	for _, id := range []string{"<Id>i&#45;1</Id>", "<Id><![CDATA[i-1]]></Id>", `<Id kind="a>b">i-1</Id>`, "<Id>i-1</Id >"} {
		document := healthDocument("<member><Target>" + id + "</Target><TargetHealth><State>healthy</State></TargetHealth></member>")
		got, err := answering(document).targetHealth(t.Context(), targetGroup{arn: "arn", nodePort: one.port})
		if want := []targetHealth{{member: one, state: "healthy"}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gave %v, %v", id, got, err)
		}
	}
}

func BenchmarkHealthOf5000Targets(b *testing.B) {
	var members []string
	for i := range 5000 {
		members = append(members, fmt.Sprintf("<member><Target><Id>i-%017x</Id><Port>30080</Port></Target>"+
			"<HealthCheckPort>10256</HealthCheckPort><TargetHealth><State>healthy</State></TargetHealth></member>", i))
	}
	for name, document := range map[string]string{"scanned": healthDocument(members...), "SDK": forSDK(healthDocument(members...))} {
		b.Run(name, func(b *testing.B) {
			for a := answering(document); b.Loop(); {
				if targets, err := a.targetHealth(b.Context(), targetGroup{arn: "arn"}); len(targets) != len(members) {
					b.Fatal(len(targets), err)
				}
			}
		})
	}
}
