package settings

import "net/http"

const maxReplyBytes = 64 << 20

// An httpTransport reaches a registry or a token server. Requests are rare, so it keeps no connection, and always uses the latest certificates.
type httpTransport struct{ tls *tlsSettings }

func (h httpTransport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if h.tls != nil {
		if transport.TLSClientConfig, err = h.tls.config(); err != nil {
			return nil, err
		}
	}
	if response, err = transport.RoundTrip(request); err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}
