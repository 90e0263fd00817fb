package web

import (
	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Routes embed the types in this file in their inputs. The types are exported because huma fills no unexported field.

// PageParams ask for one page of a list.
type PageParams struct {
	After string `query:"after" maxLength:"2048" doc:"The next of the page before."`
	Limit int    `query:"limit" minimum:"1" doc:"The most items wanted. A page may have fewer, and still not be the last."`
}

func (p PageParams) pageRequest() query.PageRequest { return query.PageRequest(p) }

// QueueParam narrows a request to one queue.
type QueueParam struct {
	Queue string `query:"queue" doc:"Only this queue."`
}

// SearchParam narrows a list of gangs to those that contain some words.
type SearchParam struct {
	Words string `query:"search" maxLength:"1024" doc:"Words, each of which must be in the id, queue, name, job set or a label, as key=value."`
}

// GangParams name one gang.
type GangParams struct {
	ID    string `path:"id" maxLength:"1024" doc:"A gang's id, a member's job id or, with queue, a gang's name."`
	Queue string `query:"queue" doc:"The queue in which to look."`
}

// gangRequest takes ID as an id if it has the form of one, and otherwise as a name, which needs a queue.
func (p GangParams) gangRequest() (query.GangRequest, error) {
	if _, _, isID := ids.Parse(p.ID); isID {
		return query.GangRequest{ID: p.ID}, nil
	}
	if p.Queue == allQueues {
		return query.GangRequest{}, huma.Error404NotFound("that is no gang's id; to give a gang's name, add ?queue=QUEUE")
	}
	return query.GangRequest{Name: p.ID}, nil
}
