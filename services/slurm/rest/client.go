// Package rest is a client for the few calls of slurmrestd that Muster needs.
// What it sends and reads is tested against Slurm's OpenAPI documents.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// versions are the API versions that agree on every field that Muster uses, the newest first.
var versions = []string{"v0.0.45", "v0.0.44", "v0.0.43", "v0.0.42"}

// timeout outlasts the time for which slurmrestd waits for a slurmctld that is down.
const timeout = 30 * time.Second

// Client calls one slurmrestd. It is not safe for concurrent use.
type Client struct {
	url, user, tokenFile string
	http                 http.Client
	// version is empty until the server has been asked which it has.
	version string
}

// New returns a client, and makes no call. The token is read from its file for each call, so it can be replaced.
func New(url, user, tokenFile string) *Client {
	return &Client{
		url:       strings.TrimRight(url, "/"),
		user:      user,
		tokenFile: tokenFile,
		http: http.Client{
			Timeout: timeout,
			// The token is in a header that would follow a redirect to any host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// credential is a token, and the user that it is to act as. With no user, the token acts as its owner.
type credential struct{ user, token string }

func (c *Client) credential() (credential, error) {
	data, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return credential{}, fmt.Errorf("read the Slurm token: %w", err)
	}
	// The prefix is there if the file is what scontrol token printed.
	token := strings.TrimPrefix(strings.TrimSpace(string(data)), "SLURM_JWT=")
	return credential{user: c.user, token: token}, nil
}

func (c *Client) call(ctx context.Context, method, path string, request, response any) error {
	own, err := c.credential()
	if err != nil {
		return err
	}
	return c.callAs(ctx, own, method, path, request, response)
}

// callAs makes a call in the newest version that the server has. It looks for that version again after an upgrade drops it.
func (c *Client) callAs(ctx context.Context, as credential, method, path string, request, response any) error {
	if c.version == "" {
		version, err := c.newestVersion(ctx, as)
		if err != nil {
			return err
		}
		c.version = version
	}
	err := c.send(ctx, as, method, c.version+"/"+path, request, response)
	if api.UnknownPath(err) {
		c.version = ""
	}
	return err
}

func (c *Client) newestVersion(ctx context.Context, as credential) (string, error) {
	for _, version := range versions {
		err := c.send(ctx, as, http.MethodGet, version+"/ping/", nil, new(struct{}))
		if err == nil {
			return version, nil
		}
		if !api.UnknownPath(err) {
			return "", err
		}
	}
	return "", fmt.Errorf("slurmrestd has none of the API versions %s; use Slurm 24.11 or later", strings.Join(versions, ", "))
}

func (c *Client) send(ctx context.Context, as credential, method, path string, request, response any) error {
	httpRequest, err := c.newRequest(ctx, as, method, path, request)
	if err != nil {
		return err
	}
	answer, err := c.http.Do(httpRequest)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(answer.Body)
	if err := errors.Join(err, answer.Body.Close()); err != nil {
		return err
	}
	if answer.StatusCode != http.StatusOK && as.token != "" { // a proxy's error page may repeat the request's headers
		data = bytes.ReplaceAll(data, []byte(as.token), []byte("TOKEN"))
	}
	// The body of an error is decoded too, since it may hold the id of a job that Slurm took.
	// It also holds an empty list of jobs, so a caller must heed the error first.
	decodeErr := json.Unmarshal(data, response)
	return cmp.Or(responseError(answer.StatusCode, data), decodeErr)
}

func (c *Client) newRequest(ctx context.Context, as credential, method, path string, request any) (*http.Request, error) {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, c.url+"/slurm/"+path, &body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("X-SLURM-USER-TOKEN", as.token)
	if as.user != "" {
		r.Header.Set("X-SLURM-USER-NAME", as.user)
	}
	r.Header.Set("Accept", "application/json")
	if request != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	return r, nil
}
