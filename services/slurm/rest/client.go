// Package rest is a client for the few calls of slurmrestd that Muster needs.
// Its types have only the fields that Muster uses, and are tested against Slurm's
// OpenAPI documents.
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
)

// versions are those of the API whose fields are the same for Muster, the newest first.
var versions = []string{"v0.0.45", "v0.0.44", "v0.0.43", "v0.0.42"}

// timeout outlasts the time for which slurmrestd waits for a slurmctld that is down.
const timeout = 30 * time.Second

// Client is not safe for concurrent use.
type Client struct {
	url, user, tokenFile string
	http                 http.Client
	version              string
}

// New calls nothing. The token is read from its file for each call, so it can be replaced.
func New(url, user, tokenFile string) *Client {
	return &Client{url: strings.TrimRight(url, "/"), user: user, tokenFile: tokenFile, http: http.Client{
		Timeout: timeout,
		// The token is in a header that would follow a redirect to any host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// credential is a token, and the user that it is to act as. With no user, that is its own.
type credential struct{ user, token string }

func (c *Client) credential() (credential, error) {
	data, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return credential{}, fmt.Errorf("read the Slurm token: %w", err)
	}
	// The prefix is there if the file is what scontrol token printed.
	return credential{c.user, strings.TrimPrefix(strings.TrimSpace(string(data)), "SLURM_JWT=")}, nil
}

func (c *Client) call(ctx context.Context, method, path string, request, response any) error {
	own, err := c.credential()
	if err != nil {
		return err
	}
	return c.callAs(ctx, own, method, path, request, response)
}

// callAs uses the newest version that the server has, and asks again after an upgrade drops it.
func (c *Client) callAs(ctx context.Context, as credential, method, path string, request, response any) error {
	for i := 0; c.version == ""; i++ {
		if i == len(versions) {
			return fmt.Errorf("slurmrestd has none of the API versions %s; use Slurm 24.11 or later", strings.Join(versions, ", "))
		}
		if err := c.send(ctx, as, http.MethodGet, versions[i]+"/ping/", nil, new(struct{})); err == nil {
			c.version = versions[i]
		} else if !unknownPath(err) {
			return err
		}
	}
	err := c.send(ctx, as, method, c.version+"/"+path, request, response)
	if unknownPath(err) {
		c.version = ""
	}
	return err
}

func (c *Client) send(ctx context.Context, as credential, method, path string, request, response any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, c.url+"/slurm/"+path, &body)
	if err != nil {
		return err
	}
	r.Header.Set("X-SLURM-USER-TOKEN", as.token)
	if as.user != "" {
		r.Header.Set("X-SLURM-USER-NAME", as.user)
	}
	r.Header.Set("Accept", "application/json")
	if request != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	answer, err := c.http.Do(r)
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
	// An error's body has an empty list of jobs too, so a caller must heed the error first.
	return cmp.Or(failure(answer.StatusCode, data), json.Unmarshal(data, response))
}
