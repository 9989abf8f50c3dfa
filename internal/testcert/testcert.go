// Package testcert makes self-signed certificates for tests, examples and benchmarks.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// A Cert is a certificate that is its own authority, for a server or a client.
type Cert struct {
	Certificate     tls.Certificate
	Pool            *x509.CertPool // trusts it alone
	CertPEM, KeyPEM []byte
	name            string
}

// New returns an ECDSA P-256 certificate, valid for a day, for the given names and IP addresses.
// With none it is for localhost, 127.0.0.1 and ::1. It panics if a name cannot be encoded.
func New(hosts ...string) *Cert {
	if len(hosts) == 0 {
		hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: hosts[0]},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	c := &Cert{
		Pool:    x509.NewCertPool(),
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
		name:    hosts[0],
	}
	c.Certificate = must(tls.X509KeyPair(c.CertPEM, c.KeyPEM))
	c.Pool.AddCert(c.Certificate.Leaf)
	return c
}

// Server returns a new configuration that presents c and offers the given ALPN protocols.
func (c *Cert) Server(protocols ...string) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.Certificate}, NextProtos: protocols}
}

// Client returns a new configuration that trusts c and asks for its first name.
func (c *Cert) Client(protocols ...string) *tls.Config {
	return &tls.Config{RootCAs: c.Pool, ServerName: c.name, NextProtos: protocols}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("testcert: " + err.Error())
	}
	return value
}
