// Package natsconn turns the command's NATS flags into connection options, and explains
// why a connection failed. The flags and variables are the same as those of the nats command.
// No message from this package quotes a credential, or a value that might be a credential.
package natsconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/spf13/cobra"
)

// Credentials holds the flags by which the command authenticates itself and verifies the server.
type Credentials struct {
	creds, nkey, ca, cert, key fileFlag
	inboxPrefix                string
}

// AddFlags adds the flags to a command.
func (c *Credentials) AddFlags(cmd *cobra.Command) {
	c.creds.addTo(cmd, "creds", "NATS_CREDS", "a NATS credentials file")
	c.nkey.addTo(cmd, "nkey", "NATS_NKEY", "a file with a user's nkey seed")
	c.ca.addTo(cmd, "tlsca", "NATS_CA", "a file of the authorities that sign NATS's certificate")
	c.cert.addTo(cmd, "tlscert", "NATS_CERT", "a client certificate's file")
	c.key.addTo(cmd, "tlskey", "NATS_KEY", "the file of that certificate's key")
	cmd.Flags().StringVar(&c.inboxPrefix, "inbox-prefix", "", "where replies come, in place of _INBOX (default: $NATS_INBOX_PREFIX)")
}

// Options checks the files, and returns the options for a connection. The
// options read the files again at each reconnection, so that the files can be renewed.
func (c *Credentials) Options() ([]nats.Option, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	var options []nats.Option
	if c.creds.isSet() {
		options = append(options, nats.UserCredentials(c.creds.path()))
	}
	if c.nkey.isSet() {
		option, err := nats.NkeyOptionFromSeed(c.nkey.path())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.nkey, err)
		}
		options = append(options, option)
	}
	if c.ca.isSet() {
		options = append(options, nats.RootCAs(c.ca.path()))
	}
	if c.cert.isSet() {
		options = append(options, nats.ClientCert(c.cert.path(), c.key.path()))
	}
	if prefix := cmp.Or(c.inboxPrefix, os.Getenv("NATS_INBOX_PREFIX")); prefix != "" {
		if !isValidInboxPrefix(prefix) {
			return nil, fmt.Errorf("%q is not an inbox prefix; use a subject with no wildcard, like _INBOX_ml", prefix)
		}
		options = append(options, nats.CustomInboxPrefix(prefix))
	}
	return options, nil
}

func isValidInboxPrefix(prefix string) bool {
	err := nats.CustomInboxPrefix(prefix)(new(nats.Options)) // The library checks a prefix only when the option is applied.
	return err == nil && !strings.ContainsAny(prefix, " \t\r\n")
}

// check returns the first fault in the flags or in their files.
func (c *Credentials) check() error {
	if c.creds.isSet() && c.nkey.isSet() {
		return fmt.Errorf("both %s and %s are set; keep one", c.creds, c.nkey)
	}
	if c.cert.isSet() != c.key.isSet() {
		return fmt.Errorf("set both %s and %s, or neither", c.cert, c.key)
	}
	return cmp.Or(
		c.creds.checkContent("a user's JWT and seed, as nsc writes them", hasJWTAndSeed),
		c.nkey.checkContent("a user's seed, which begins with SU", hasSeed),
		c.ca.checkContent("certificates in PEM", hasCertificate),
		c.cert.checkContent("a certificate in PEM", hasCertificate),
		c.key.checkContent("the client certificate's key in PEM", c.isKeyOfCertificate),
	)
}

// hasJWTAndSeed checks the JWT itself, because the library would take a bare seed for the JWT and send it to the server.
func hasJWTAndSeed(content []byte) bool {
	jwt, err := nkeys.ParseDecoratedJWT(content)
	return err == nil && strings.HasPrefix(jwt, "eyJ") && !strings.Contains(jwt, "\n") && hasSeed(content)
}

func hasSeed(content []byte) bool {
	_, err := nkeys.ParseDecoratedUserNKey(content)
	return err == nil
}

func hasCertificate(content []byte) bool { return x509.NewCertPool().AppendCertsFromPEM(content) }

func (c *Credentials) isKeyOfCertificate(key []byte) bool {
	certificate, err := os.ReadFile(c.cert.path())
	if err != nil {
		return false
	}
	_, err = tls.X509KeyPair(certificate, key)
	return err == nil
}

// fileFlag is a path that a flag or an environment variable gives. No error quotes
// the path, because a user may have given the secret itself in its place.
type fileFlag struct{ flag, variable, value string }

func (f *fileFlag) addTo(cmd *cobra.Command, flag, variable, help string) {
	f.flag = flag
	f.variable = variable
	cmd.Flags().StringVar(&f.value, flag, "", help+" (default: $"+variable+")")
}

func (f fileFlag) path() string { return cmp.Or(f.value, os.Getenv(f.variable)) }

func (f fileFlag) isSet() bool { return f.path() != "" }

// String names the flag and the variable, and never the path.
func (f fileFlag) String() string { return "--" + f.flag + " (" + f.variable + ")" }

// checkContent checks that the file, if one is named, can be read and holds what is expected.
func (f fileFlag) checkContent(expected string, isValid func(content []byte) bool) error {
	if !f.isSet() {
		return nil
	}
	content, err := os.ReadFile(f.path())
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read the file of %s: %w; give the path of a file with %s", f, pathErr.Err, expected)
	}
	if !isValid(content) {
		return fmt.Errorf("the file of %s does not hold %s", f, expected)
	}
	return nil
}
