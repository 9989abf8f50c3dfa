package interop

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/summerwind/h2spec/config"
	"github.com/summerwind/h2spec/generic"
	"github.com/summerwind/h2spec/hpack"
	"github.com/summerwind/h2spec/http2"
	"github.com/summerwind/h2spec/spec"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

// The two examples differ in when they reply: before the request's next frame is read, or later.
func TestH2SpecStrict(t *testing.T) {
	flags := certificateFlags(t, testcert.New())
	for _, example := range []string{"web", "stdhttp"} {
		t.Run(example, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, backend engine.Backend) {
				addr := netip.MustParseAddrPort(startExample(t, example, backend, flags...).Addr)
				settings := &config.Config{
					Host: addr.Addr().String(), Port: int(addr.Port()), Path: "/", Timeout: testbed.Patience / 4,
					MaxHeaderLen: 4000, Strict: true, TLS: true, Insecure: true,
				}
				passed := 0
				for _, group := range []*spec.TestGroup{generic.Spec(), http2.Spec(), hpack.Spec()} {
					group.Test(settings) // prints each case
					passed += group.PassedCount
				}
				assert.Equal(t, 146, passed)
			})
		})
	}
}

// certificateFlags has an example serve TLS.
func certificateFlags(t *testing.T, cert *testcert.Cert) []string {
	return []string{"-cert", writeTemp(t, "cert.pem", string(cert.CertPEM)), "-key", writeTemp(t, "key.pem", string(cert.KeyPEM))}
}
