package rest

import (
	"encoding/json"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

type openAPI struct {
	Paths      map[string]map[string]operation `json:"paths"`
	Components struct {
		Schemas map[string]*schema `json:"schemas"`
	} `json:"components"`
}

type operation struct {
	Parameters []struct {
		Name   string `json:"name"`
		Schema schema `json:"schema"`
	} `json:"parameters"`
	RequestBody body            `json:"requestBody"`
	Responses   map[string]body `json:"responses"`
}

type body struct {
	Content map[string]struct {
		Schema *schema `json:"schema"`
	} `json:"content"`
}

type schema struct {
	Ref        string             `json:"$ref"`
	Type       string             `json:"type"`
	Deprecated bool               `json:"deprecated"`
	Enum       []string           `json:"enum"`
	Items      *schema            `json:"items"`
	Properties map[string]*schema `json:"properties"`
}

var jsonTypes = map[reflect.Kind]string{
	reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer", reflect.Slice: "array", reflect.Struct: "object",
}

// check asserts that the schema has each field of the type, since Slurm only warns of a field that it does not know.
func (doc *openAPI) check(t *testing.T, at string, ours reflect.Type, theirs *schema) {
	require.NotNil(t, theirs, "%s is unknown to Slurm", at)
	assert.False(t, theirs.Deprecated, "%s is deprecated", at)
	if theirs.Ref != "" {
		theirs = doc.Components.Schemas[path.Base(theirs.Ref)]
	}
	require.Equal(t, theirs.Type, jsonTypes[ours.Kind()], at)
	switch ours.Kind() {
	case reflect.Slice:
		doc.check(t, at+"[]", ours.Elem(), theirs.Items)
	case reflect.Struct:
		for field := range ours.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				doc.check(t, at+"."+name, field.Type, theirs.Properties[name])
			}
		}
	}
}

// usedCall is a call that the client makes, with the types that it sends and reads.
type usedCall struct {
	method, path      string
	query             map[string]string
	request, response any
}

var usedCalls = []usedCall{
	{"get", "ping/", nil, nil, nil},
	{"post", "job/submit", nil, submitRequest{}, submitResponse{}},
	{"post", "job/{job_id}", nil, updateRequest{}, nil},
	{"get", "job/{job_id}", nil, nil, jobsResponse{}},
	{"delete", "job/{job_id}", map[string]string{"flags": "FULL_JOB", "signal": ""}, nil, nil},
	{"get", "jobs/", nil, nil, jobsResponse{}},
	{"get", "jobs/state/", nil, nil, nil},
	{"get", "nodes/", map[string]string{"flags": "ALL"}, nil, nodesResponse{}},
}

func (doc *openAPI) checkCall(t *testing.T, version string, call usedCall) {
	at := call.method + " /slurm/" + version + "/" + call.path
	op, ok := doc.Paths["/slurm/"+version+"/"+call.path][call.method]
	require.True(t, ok, at)
	if call.request != nil {
		doc.check(t, at, reflect.TypeOf(call.request), op.RequestBody.Content["application/json"].Schema)
	}
	if call.response != nil {
		doc.check(t, at, reflect.TypeOf(call.response), op.Responses["200"].Content["application/json"].Schema)
	}
	doc.check(t, at, reflect.TypeFor[errorResponse](), op.Responses["default"].Content["application/json"].Schema)
	offered := map[string][]string{}
	for _, p := range op.Parameters {
		offered[p.Name] = append(p.Schema.Enum, "")
	}
	for name, value := range call.query {
		assert.Contains(t, offered[name], value, "%s?%s", at, name)
	}
}

func TestTheOldestAndNewestVersionsHaveAllThatIsUsed(t *testing.T) {
	for _, version := range []string{versions[0], versions[len(versions)-1]} {
		data, err := os.ReadFile(testkit.SharedData(t, "slurm-openapi/slurm-"+version+".json"))
		require.NoError(t, err)
		var doc openAPI
		require.NoError(t, json.Unmarshal(data, &doc))
		for _, call := range usedCalls {
			doc.checkCall(t, version, call)
		}
	}
}
