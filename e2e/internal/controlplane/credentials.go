package controlplane

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The API server's certificate and key, in Options.Dir.
const (
	ServingCertFile = "serving.crt"
	ServingKeyFile  = "serving.key"
)

const tokensFile = "tokens.csv"

// writeCredentials makes the server's keys and an administrator's kubeconfig.
func (c *ControlPlane) writeCredentials(dir string, server *net.TCPAddr) error {
	kubernetesService := net.IP(ServiceRange.Addr().Next().AsSlice())
	certificates, servingKey, err := cert.GenerateSelfSignedCertKey(
		"kubernetes.default.svc", []net.IP{server.IP, kubernetesService}, nil)
	if err != nil {
		return err
	}
	serviceAccountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: "https://" + server.String(), CertificateAuthorityData: certificates}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "admin"}},
		CurrentContext: "lab",
	}
	if c.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(c.CAFile, certificates, 0o600),
		os.WriteFile(c.ServiceAccountKeyFile, serviceAccountKey, 0o600),
		os.WriteFile(filepath.Join(dir, ServingKeyFile), servingKey, 0o600),
		os.WriteFile(filepath.Join(dir, tokensFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(kubeconfig, c.Kubeconfig),
	)
}
