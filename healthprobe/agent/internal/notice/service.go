package notice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	// defaultEndpoint serves all three clouds. GCP's host name leads here too,
	// but would make a notice depend on DNS.
	defaultEndpoint = "http://169.254.169.254"

	requestTimeout = 3 * time.Second
	// maxBody leaves room for Azure, which lists the neighbours' events too.
	maxBody   = 1 << 20
	maxHeader = 16 << 10
)

// The kinds of fault.
var (
	errSilent  = errors.New("no answer")
	errRefused = errors.New("unexpected status")
	errGarbled = errors.New("garbled answer")
)

func kindOf(err error) error {
	for _, kind := range []error{errSilent, errRefused, errGarbled} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return err
}

func garbled(body []byte, want string) error {
	return fmt.Errorf("%w: want %s, got %.200q", errGarbled, want, body)
}

// service makes bounded requests to one endpoint, and to nowhere else.
type service struct {
	endpoint string
	client   *http.Client
}

func newService(endpoint string) *service {
	return &service{
		endpoint: strings.TrimRight(cmp.Or(endpoint, defaultEndpoint), "/"),
		client: &http.Client{
			// Unlike the default transport, this one uses no proxy.
			Transport: &http.Transport{
				DialContext:            (&net.Dialer{Timeout: requestTimeout}).DialContext,
				TLSHandshakeTimeout:    requestTimeout,
				MaxResponseHeaderBytes: maxHeader,
				MaxIdleConnsPerHost:    3,
				DisableCompression:     true,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

type request struct {
	// method is GET and timeout is requestTimeout unless set.
	method, path  string
	header, value string
	timeout       time.Duration
}

type response struct {
	status int
	etag   string
	body   []byte
}

// do fails unless the status is 200. It returns any other status with the error.
func (s *service) do(ctx context.Context, r request) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, requestTimeout))
	defer cancel()
	question, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodGet), s.endpoint+r.path, nil)
	if err != nil {
		return response{}, fmt.Errorf("%w: %w", errSilent, err)
	}
	question.Header.Set(r.header, r.value)
	answer, err := s.client.Do(question)
	if err != nil {
		return response{}, fmt.Errorf("%w: %w", errSilent, err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxBody+1))
	switch {
	case err != nil:
		return response{}, fmt.Errorf("%w: %s: %w", errSilent, r.path, err)
	case answer.StatusCode != http.StatusOK:
		return response{status: answer.StatusCode}, fmt.Errorf("%w: %s: %d", errRefused, r.path, answer.StatusCode)
	case len(body) > maxBody:
		return response{}, garbled(body, "at most 1 MiB")
	}
	return response{status: answer.StatusCode, etag: answer.Header.Get("ETag"), body: body}, nil
}

// parseWord reads a token or a name: printable ASCII with no spaces.
func parseWord(body []byte) (word string, ok bool) {
	word = strings.TrimSpace(string(body))
	return word, word != "" && len(word) <= 1024 && !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > '~' })
}
