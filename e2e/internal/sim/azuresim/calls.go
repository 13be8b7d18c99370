package azuresim

import (
	"net/http"
	"strings"
)

// The calls that the API answers, as Calls, FailNext and CancelNext name them.
const (
	GetLoadBalancer    = "GetLoadBalancer"
	ListLoadBalancers  = "ListLoadBalancers"
	PutLoadBalancer    = "PutLoadBalancer"
	DeleteLoadBalancer = "DeleteLoadBalancer"
	GetPool            = "GetPool"
	ListPools          = "ListPools"
	PutPool            = "PutPool"
	DeletePool         = "DeletePool"
	RuleHealth         = "RuleHealth"
	GetPublicIP        = "GetPublicIP"
	ListPublicIPs      = "ListPublicIPs"
	PutPublicIP        = "PutPublicIP"
	DeletePublicIP     = "DeletePublicIP"
	GetSecurityGroup   = "GetSecurityGroup"
	GetSecurityRule    = "GetSecurityRule"
	ListSecurityRules  = "ListSecurityRules"
	PutSecurityRule    = "PutSecurityRule"
	DeleteSecurityRule = "DeleteSecurityRule"
	GetVirtualNetwork  = "GetVirtualNetwork"
	GetSubnet          = "GetSubnet"
	ListSubnets        = "ListSubnets"
	GetOperation       = "GetOperation"
	GetOperationResult = "GetOperationResult"
)

// The types of resource.
const (
	namespace       = "Microsoft.Network"
	balancerType    = "loadBalancers"
	frontendType    = "frontendIPConfigurations"
	poolType        = "backendAddressPools"
	ruleType        = "loadBalancingRules"
	probeType       = "probes"
	publicIPType    = "publicIPAddresses"
	groupType       = "networkSecurityGroups"
	securityType    = "securityRules"
	networkType     = "virtualNetworks"
	subnetType      = "subnets"
	operationType   = "operations"
	resultType      = "operationResults"
	poolsOfBalancer = balancerType + "/*/" + poolType
	rulesOfGroup    = groupType + "/*/" + securityType
	subnetsOfVNet   = networkType + "/*/" + subnetType
)

// The role actions that a write needs on the resources that it refers to.
const (
	joinPublicIP = namespace + "/publicIPAddresses/join/action"
	joinSubnet   = namespace + "/virtualNetworks/subnets/join/action"
	joinVNet     = namespace + "/virtualNetworks/joinLoadBalancer/action"
)

type call struct {
	name, method string
	// path is what follows the provider's namespace, with * for each name.
	path  string
	serve func(*Cloud, *request) (answer, error)
}

var calls = []call{
	{GetLoadBalancer, http.MethodGet, balancerType + "/*", (*Cloud).getBalancer},
	{ListLoadBalancers, http.MethodGet, balancerType, (*Cloud).listBalancers},
	{PutLoadBalancer, http.MethodPut, balancerType + "/*", (*Cloud).putBalancer},
	{DeleteLoadBalancer, http.MethodDelete, balancerType + "/*", (*Cloud).deleteBalancer},
	{GetPool, http.MethodGet, poolsOfBalancer + "/*", (*Cloud).getPool},
	{ListPools, http.MethodGet, poolsOfBalancer, (*Cloud).listPools},
	{PutPool, http.MethodPut, poolsOfBalancer + "/*", (*Cloud).putPool},
	{DeletePool, http.MethodDelete, poolsOfBalancer + "/*", (*Cloud).deletePool},
	{RuleHealth, http.MethodPost, balancerType + "/*/" + ruleType + "/*/health", (*Cloud).ruleHealth},
	{GetPublicIP, http.MethodGet, publicIPType + "/*", (*Cloud).getPublicIP},
	{ListPublicIPs, http.MethodGet, publicIPType, (*Cloud).listPublicIPs},
	{PutPublicIP, http.MethodPut, publicIPType + "/*", (*Cloud).putPublicIP},
	{DeletePublicIP, http.MethodDelete, publicIPType + "/*", (*Cloud).deletePublicIP},
	{GetSecurityGroup, http.MethodGet, groupType + "/*", (*Cloud).getSecurityGroup},
	{GetSecurityRule, http.MethodGet, rulesOfGroup + "/*", (*Cloud).getSecurityRule},
	{ListSecurityRules, http.MethodGet, rulesOfGroup, (*Cloud).listSecurityRules},
	{PutSecurityRule, http.MethodPut, rulesOfGroup + "/*", (*Cloud).putSecurityRule},
	{DeleteSecurityRule, http.MethodDelete, rulesOfGroup + "/*", (*Cloud).deleteSecurityRule},
	{GetVirtualNetwork, http.MethodGet, networkType + "/*", (*Cloud).getVirtualNetwork},
	{GetSubnet, http.MethodGet, subnetsOfVNet + "/*", (*Cloud).getSubnet},
	{ListSubnets, http.MethodGet, subnetsOfVNet, (*Cloud).listSubnets},
	{GetOperation, http.MethodGet, "locations/*/" + operationType + "/*", (*Cloud).getOperation},
	{GetOperationResult, http.MethodGet, "locations/*/" + resultType + "/*", (*Cloud).getOperationResult},
}

// action is the role action that the call needs.
func (c call) action() string {
	verbs := map[string]string{http.MethodGet: "read", http.MethodPut: "write", http.MethodDelete: "delete", http.MethodPost: "action"}
	return namespace + "/" + strings.ReplaceAll(c.path, "/*", "") + "/" + verbs[c.method]
}

func (c call) writes() bool { return c.method == http.MethodPut || c.method == http.MethodDelete }

func (c call) polls() bool { return c.name == GetOperation || c.name == GetOperationResult }
