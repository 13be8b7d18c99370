package aws

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	codeNoBalancer          = "LoadBalancerNotFound"
	codeNoTargetGroup       = "TargetGroupNotFound"
	codeNoListener          = "ListenerNotFound"
	codeTooManyCertificates = "TooManyCertificates"
	codeNoSecurityGroup     = "InvalidGroup.NotFound"
	codeInvalidTarget       = "InvalidTarget"
	codeTooManyTargets      = "TooManyTargets"
	codeTooManyRules        = "RulesPerSecurityGroupLimitExceeded"
)

// quotas maps error codes to the names in the Service Quotas console.
var quotas = map[string]string{
	"TooManyLoadBalancers":            "Network Load Balancers per Region",
	"TooManyTargetGroups":             "Target Groups per Region",
	"TooManyListeners":                "Listeners per Network Load Balancer",
	codeTooManyTargets:                "Targets per Network Load Balancer, per Availability Zone or per Target Group",
	"TooManyRegistrationsForTargetId": "Number of times a target can be registered per load balancer",
	codeTooManyRules:                  "Inbound or outbound rules per security group",
	codeTooManyCertificates:           "Certificates per Network Load Balancer",
	"SecurityGroupLimitExceeded":      "VPC security groups per Region",
}

var iamPrefixes = map[string]string{ec2.ServiceID: serviceEC2, elb.ServiceID: serviceELB}

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode())
}

func ignoreCode(err error, codes ...string) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// explain turns a refusal that needs a person into a *providers.Error. The
// message leaves out the request ID, which would make every repeat look new.
func explain(err error) error {
	call, isCall := errors.AsType[*smithy.OperationError](err)
	refusal, isRefusal := errors.AsType[smithy.APIError](err)
	if !isCall || !isRefusal {
		return err
	}
	action, code := iamPrefixes[call.Service()]+":"+call.Operation(), refusal.ErrorCode()
	because := func(reason providers.Reason, cure string) error {
		return &providers.Error{Reason: reason, Message: fmt.Sprintf("AWS refused %s with %s: %s", action, code, cure)}
	}
	if quota, found := quotas[code]; found {
		return because(providers.ReasonQuotaExceeded, fmt.Sprintf("raise the quota %q, or use less of it (%.200s)", quota, refusal.ErrorMessage()))
	}
	switch code {
	case "AccessDenied", "AccessDeniedException":
		// The message may name another action, such as iam:CreateServiceLinkedRole.
		return because(providers.ReasonPermissionDenied, fmt.Sprintf("allow it in the controller's IAM policy (%.400s)", refusal.ErrorMessage()))
	case "UnauthorizedOperation":
		return because(providers.ReasonPermissionDenied, "allow it in the controller's IAM policy")
	case "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch", "UnrecognizedClientException", "ExpiredToken":
		return because(providers.ReasonPermissionDenied, "give the controller valid credentials")
	case "RequestExpired":
		return because(providers.ReasonPermissionDenied, "renew the controller's credentials, or correct its clock")
	case "OperationNotPermitted":
		if call.Operation() == "DeleteLoadBalancer" {
			return because(providers.ReasonPermissionDenied, "turn off the balancer's deletion protection")
		}
		return because(providers.ReasonPermissionDenied, refusal.ErrorMessage())
	case "InvalidSubnet", "SubnetNotFound", "AvailabilityZoneNotSupported":
		return because(providers.ReasonNoSubnets, fmt.Sprintf("mend the subnet, or name or tag another (%.200s)", refusal.ErrorMessage()))
	case "AllocationIdNotFound":
		return because(providers.ReasonAddressUnavailable, fmt.Sprintf("correct annotation %s (%.200s)", annotation.AWSElasticIPs.Name, refusal.ErrorMessage()))
	case "ResourceInUse":
		if call.Operation() == "CreateLoadBalancer" || call.Operation() == "SetSubnets" {
			return because(providers.ReasonAddressUnavailable, fmt.Sprintf("free the address or name another (%.200s)", refusal.ErrorMessage()))
		}
	case "CertificateNotFound", "UnsupportedCertificate":
		return because(providers.ReasonInvalidService, fmt.Sprintf("correct annotation %s (%.200s)", annotation.AWSCertificates.Name, refusal.ErrorMessage()))
	case "SSLPolicyNotFound":
		return because(providers.ReasonInvalidService, fmt.Sprintf("correct annotation %s (%.200s)", annotation.AWSTLSPolicy.Name, refusal.ErrorMessage()))
	}
	return err
}

// asManyAsFit adds items in ever smaller batches while AWS answers with the
// quota's code. It returns those left over, with the error that stopped it.
func asManyAsFit[T any](items []T, batch int, quotaCode string, add func([]T) error) ([]T, error) {
	for len(items) > 0 {
		batch = min(batch, len(items))
		switch err := add(items[:batch]); {
		case err == nil:
			items = items[batch:]
		case hasCode(err, quotaCode) && batch > 1:
			batch /= 2
		default:
			return items, err
		}
	}
	return nil, nil
}

func refuse(reason providers.Reason, format string, args ...any) error {
	return &providers.Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func needsPerson(err error) bool {
	_, found := errors.AsType[*providers.Error](explain(err))
	return found
}

func stillInUse(kind, name string) error {
	return fmt.Errorf("%s %s is still in use: %w", kind, name, providers.ErrInProgress)
}

func emptyReply(action string) error {
	return fmt.Errorf("the reply to %s names no resource", action)
}
