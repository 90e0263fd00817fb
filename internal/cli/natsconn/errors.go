package natsconn

import (
	"crypto/tls"
	"errors"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"
)

// ErrBadURL replaces any error that would quote a server's URL.
var ErrBadURL = errors.New("the server's URL is not valid; write it like nats://TOKEN@HOST:PORT, " +
	"and percent-encode any , / ? # or % in the credential")

// Hosts returns a comma-separated list of NATS URLs without their credentials, for use in
// messages. It returns [ErrBadURL] if part of a credential would be taken for a host.
func Hosts(urls string) (string, error) {
	var hosts []string
	previous := ""
	for server := range strings.SplitSeq(urls, ",") {
		server = strings.TrimSpace(server)
		if server == "" {
			continue
		}
		if previous != "" && isCredentialSplitByComma(previous, server) {
			return "", ErrBadURL
		}
		host, err := hostOf(server)
		if err != nil {
			return "", err
		}
		hosts = append(hosts, host)
		previous = server
	}
	return strings.Join(hosts, ", "), nil
}

// isCredentialSplitByComma reports whether two entries of a list look like the halves
// of one URL. For example, nats://to,ken@host splits into "nats://to" and "ken@host".
func isCredentialSplitByComma(first, second string) bool {
	return !strings.Contains(first, "@") && strings.Contains(second, "@") && !strings.Contains(second, "://")
}

func hostOf(server string) (string, error) {
	if !strings.Contains(server, "://") {
		server = "nats://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return "", ErrBadURL
	}
	// A / ? or # in a credential ends the host early. For example, the host of nats://to/ken@host is "to".
	credentialMisread := parsed.User == nil || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@")
	if strings.Contains(server, "@") && credentialMisread {
		return "", ErrBadURL
	}
	return parsed.Host, nil
}

// Remedy says what to do about a failure to connect.
func Remedy(err error) string {
	text := strings.ToLower(err.Error())
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "check the host's name, and name the authority that signed its certificate with --tlsca"
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "the server has no TLS, so leave out tls:// and the --tls flags"
	case strings.Contains(text, "tls"):
		return "check --tlscert and --tlskey, which the server may require"
	case strings.Contains(text, "auth"), errors.Is(err, nats.ErrNkeysNotSupported):
		return "check the token, --creds or --nkey"
	default:
		return "check that it is running, and the token"
	}
}
