package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/spf13/cobra"
)

// access is how to prove who we are to NATS, and to check who it is. The flags
// and variables are those of the nats command.
type access struct {
	creds, nkey, ca, cert, key accessFile
	inboxPrefix                string
}

// accessFile is named by a flag or a variable. No error quotes its name, which
// is the secret itself if that was given in place of a path.
type accessFile struct{ flag, variable, value string }

func (a *access) flags(cmd *cobra.Command) {
	for _, f := range []struct {
		into                 *accessFile
		flag, variable, help string
	}{
		{&a.creds, "creds", "NATS_CREDS", "a NATS credentials file"},
		{&a.nkey, "nkey", "NATS_NKEY", "a file with a user's nkey seed"},
		{&a.ca, "tlsca", "NATS_CA", "a file of the authorities that sign NATS's certificate"},
		{&a.cert, "tlscert", "NATS_CERT", "a client certificate's file"},
		{&a.key, "tlskey", "NATS_KEY", "the file of that certificate's key"},
	} {
		f.into.flag, f.into.variable = f.flag, f.variable
		cmd.Flags().StringVar(&f.into.value, f.flag, "", f.help+" (default: $"+f.variable+")")
	}
	cmd.Flags().StringVar(&a.inboxPrefix, "inbox-prefix", "", "where replies come, in place of _INBOX (default: $NATS_INBOX_PREFIX)")
}

func (f accessFile) path() string   { return cmp.Or(f.value, os.Getenv(f.variable)) }
func (f accessFile) String() string { return "--" + f.flag + " (" + f.variable + ")" }

// check reads the file, if there is one, and says if it does not hold what it should.
func (f accessFile) check(what string, holds func([]byte) bool) error {
	if f.path() == "" {
		return nil
	}
	data, err := os.ReadFile(f.path())
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read the file of %s: %w; give the path of a file with %s", f, e.Err, what)
	} else if !holds(data) {
		return fmt.Errorf("the file of %s does not hold %s", f, what)
	}
	return nil
}

func (a *access) check() error {
	switch {
	case a.creds.path() != "" && a.nkey.path() != "":
		return fmt.Errorf("both %s and %s are set; keep one", a.creds, a.nkey)
	case (a.cert.path() == "") != (a.key.path() == ""):
		return fmt.Errorf("set both %s and %s, or neither", a.cert, a.key)
	}
	hasSeed := func(data []byte) bool { _, err := nkeys.ParseDecoratedUserNKey(data); return err == nil }
	hasCertificate := func(data []byte) bool { return x509.NewCertPool().AppendCertsFromPEM(data) }
	var certificate []byte
	return cmp.Or(
		a.creds.check("a user's JWT and seed, as nsc writes them", func(data []byte) bool {
			// Given a bare seed, the library would send it to the server as the JWT.
			token, err := nkeys.ParseDecoratedJWT(data)
			return err == nil && strings.HasPrefix(token, "eyJ") && !strings.Contains(token, "\n") && hasSeed(data)
		}),
		a.nkey.check("a user's seed, which begins with SU", hasSeed),
		a.ca.check("certificates in PEM", hasCertificate),
		a.cert.check("a certificate in PEM", func(data []byte) bool { certificate = data; return hasCertificate(data) }),
		a.key.check("the client certificate's key in PEM", func(data []byte) bool { _, err := tls.X509KeyPair(certificate, data); return err == nil }),
	)
}

// options read the files again at each reconnection, so that they can be renewed.
func (a *access) options() (options []nats.Option, err error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	if path := a.creds.path(); path != "" {
		options = append(options, nats.UserCredentials(path))
	}
	if path := a.nkey.path(); path != "" {
		option, err := nats.NkeyOptionFromSeed(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.nkey, err)
		}
		options = append(options, option)
	}
	if path := a.ca.path(); path != "" {
		options = append(options, nats.RootCAs(path))
	}
	if path := a.cert.path(); path != "" {
		options = append(options, nats.ClientCert(path, a.key.path()))
	}
	if prefix := cmp.Or(a.inboxPrefix, os.Getenv("NATS_INBOX_PREFIX")); prefix != "" {
		option := nats.CustomInboxPrefix(prefix)
		if option(new(nats.Options)) != nil || strings.ContainsAny(prefix, " \t\r\n") {
			return nil, fmt.Errorf("%q is not an inbox prefix; use a subject with no wildcard, like _INBOX_ml", prefix)
		}
		options = append(options, option)
	}
	return options, nil
}

var errBadURL = errors.New("the server's URL is not valid; write it like nats://TOKEN@HOST:PORT, and percent-encode any , / ? # or % in the credential")

// hosts is a list of NATS URLs without their credentials. It refuses a list in
// which a part of one would be taken for a host, which errors quote.
func hosts(servers string) (string, error) {
	var list []string
	previous := "@"
	for server := range strings.SplitSeq(servers, ",") {
		server = strings.TrimSpace(server)
		if server == "" {
			continue
		}
		text, hasUser, hasScheme := server, strings.Contains(server, "@"), strings.Contains(server, "://")
		if !hasScheme {
			text = "nats://" + server
		}
		u, err := url.Parse(text)
		if err != nil || hasUser && (u.User == nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || !hasScheme && !strings.Contains(previous, "@")) {
			return "", errBadURL
		}
		list, previous = append(list, u.Host), server
	}
	return strings.Join(list, ", "), nil
}

// remedy says what to do about a failure to connect.
func remedy(err error) string {
	switch text := strings.ToLower(err.Error()); {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "check the host's name, and name the authority that signed its certificate with --tlsca"
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "the server has no TLS, so leave out tls:// and the --tls flags"
	case strings.Contains(text, "tls"):
		return "check --tlscert and --tlskey, which the server may require"
	case strings.Contains(text, "auth"), errors.Is(err, nats.ErrNkeysNotSupported):
		return "check the token, --creds or --nkey"
	}
	return "check that it is running, and the token"
}
