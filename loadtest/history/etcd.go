package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// etcdClient reads an etcd through its JSON gateway. The gateway writes bytes in base64, and numbers as strings.
type etcdClient struct{ url string }

// keyRange is from Key up to RangeEnd.
type keyRange struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

var allKeys = keyRange{Key: []byte{0}, RangeEnd: []byte{0}}

// etcdEvent is a write or a deletion of one key.
type etcdEvent struct {
	// Type is empty for a write.
	Type string `json:"type"`
	KV   struct {
		Key      []byte `json:"key"`
		Value    []byte `json:"value"`
		Revision int64  `json:"mod_revision,string"`
	} `json:"kv"`
}

func (e *etcdEvent) isDeletion() bool { return e.Type == "DELETE" }

type watchRequest struct {
	Create struct {
		keyRange
		StartRevision int64 `json:"start_revision"`
	} `json:"create_request"`
}

type watchResponse struct {
	Result *struct {
		Canceled bool        `json:"canceled"`
		Events   []etcdEvent `json:"events"`
	} `json:"result"`
}

// post returns the response's body, which the caller must close.
func (c etcdClient) post(ctx context.Context, path string, body any) (io.ReadCloser, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("etcd answered %s with %s", path, response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// revision returns the revision of the last change to any key.
func (c etcdClient) revision(ctx context.Context) (int64, error) {
	body, err := c.post(ctx, "/v3/kv/range", keyRange{Key: allKeys.Key})
	if err != nil {
		return 0, err
	}
	var response struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err = json.NewDecoder(body).Decode(&response)
	return response.Header.Revision, errors.Join(err, body.Close())
}

// watch passes handle every change after the revision, in order. It always ends with an error.
func (c etcdClient) watch(ctx context.Context, after int64, handle func([]etcdEvent) error) error {
	var request watchRequest
	request.Create.keyRange = allKeys
	request.Create.StartRevision = after + 1
	body, err := c.post(ctx, "/v3/watch", request)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	decoder := json.NewDecoder(body)
	for {
		var response watchResponse
		if err := decoder.Decode(&response); err != nil {
			return err
		}
		if response.Result == nil || response.Result.Canceled {
			return errors.New("etcd ended the watch")
		}
		if err := handle(response.Result.Events); err != nil {
			return err
		}
	}
}
