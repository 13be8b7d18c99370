//go:build linux

package answer

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
)

type sentBytes struct {
	net.Conn
	*bytes.Reader
}

func (s sentBytes) Read(buffer []byte) (int, error) { return s.Reader.Read(buffer) }

func FuzzAProbeLosesOnlyItsProxyHeader(f *testing.F) {
	const request, v2 = "GET /healthz HTTP/1.1\r\n\r\n", "\r\n\r\n\x00\r\nQUIT\n"
	for _, seed := range []string{
		request, "POST / HTTP/1.1\r\n\r\n", "P", "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" + request, "PROXY " + strings.Repeat("x", 2000),
		v2 + "\x20\x00\x00\x00" + request, v2 + "\x21\x11\x00\x0c" + strings.Repeat("\x01", 12) + request, v2 + "\x21\x11\xff\xff",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		got, err := io.ReadAll(&probeConn{Conn: sentBytes{Reader: bytes.NewReader(sent)}})
		hasHeader := bytes.HasPrefix(sent, []byte("PROXY")) || bytes.HasPrefix(sent, []byte(v2))
		switch skipped := len(sent) - len(got); {
		case !bytes.HasSuffix(sent, got), !hasHeader && skipped > 0:
			t.Errorf("%q became %q, with error %v", sent, got, err)
		case len(got) > 0 && hasHeader && (skipped == 0 || skipped > 2*maxProxyHeader):
			t.Errorf("a header of %d bytes was taken from %q", skipped, sent)
		}
	})
}
