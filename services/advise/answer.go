package advise

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// prometheusPatience leaves time for the local clusters, within the 30 seconds that an answer has.
const prometheusPatience = 20 * time.Second

var errStalePage = query.Errorf(query.ErrInvalid, "that page is of a report that is no longer kept; ask again from the first page")

// cursor is a place in one report. Ranks move between reports, so pages of two would repeat or skip items.
type cursor struct {
	report      string
	items, gpus int
}

const cursorFormat = "%d-%d-%s"

type reportKey struct{ queue, id string }

func (a *advisor) answer(ctx context.Context, queue string, request query.AdvisorRequest) (query.Advice, error) {
	var at cursor
	if request.After != "" {
		_, err := fmt.Sscanf(request.After, cursorFormat, &at.items, &at.gpus, &at.report)
		kept, _ := a.paging.Get(reportKey{queue, at.report})
		whole, ok := kept.(query.Advice)
		if err != nil || !ok || at.items < 0 || at.items > len(whole.Items) || at.gpus < 0 || at.gpus > len(whole.IdleGPUs) {
			return query.Advice{}, errStalePage
		}
		return page(whole, at, request.Limit), nil
	}
	whole, err := a.report(ctx, queue, request)
	if err != nil {
		return whole, err
	}
	at.report = ulid.Make().String()
	first := page(whole, at, request.Limit)
	if first.Next != "" {
		a.paging.Add(reportKey{queue, at.report}, whole)
	}
	return first, nil
}

func (a *advisor) report(ctx context.Context, queue string, request query.AdvisorRequest) (query.Advice, error) {
	window, err := a.window(request.Window)
	if err != nil {
		return query.Advice{}, err
	}
	var m measured
	if a.readings != nil {
		waiting, cancel := context.WithTimeout(ctx, prometheusPatience)
		defer cancel()
		m, err = a.readings.get(waiting, window)
		if err != nil {
			return query.Advice{}, err
		}
	}
	r, silent := a.withLocal(ctx, m.Reading, window)
	if queue != query.AllQueues {
		r = r.Of(queue)
	}
	report := advice.Judge(r, request.Waiting)
	notes := append([]string{report.Message}, m.notes(queue)...)
	if len(silent) > 0 {
		notes = append(notes, "local cluster "+strings.Join(silent, ", ")+" is left out, since no observe service answers for it")
	}
	if a.readings == nil && a.hasKubernetes() {
		notes = append(notes, "to measure Pods, set advise.prometheus.url")
	}
	whole := query.Advice{
		Verdict: report.Verdict, Message: strings.Join(notes, "; "), At: r.At.UTC(), Window: advice.Window(window), Coverage: report.Coverage,
		Items: make([]events.Sizing, len(report.Items)), IdleGPUs: append([]events.IdleGPU{}, report.IdleGPUs...),
		TotalItems: len(report.Items), TotalIdleGPUs: len(report.IdleGPUs),
	}
	for i := range report.Items {
		whole.Items[i] = report.Items[i].Sizing
	}
	return whole, nil
}

func (a *advisor) hasKubernetes() bool {
	for _, cluster := range a.Config.Clusters {
		if cluster.Kubernetes != nil {
			return true
		}
	}
	return false
}

func (a *advisor) window(text string) (time.Duration, error) {
	if text == "" {
		return time.Duration(a.Config.Advise.Window), nil
	}
	d, err := model.ParseDuration(text)
	if err != nil {
		return 0, query.Errorf(query.ErrInvalid, "the window %.40q is not a duration; write it like 14d, 36h or 90s", text)
	} else if err := config.CheckAdviseDuration(d); err != nil {
		return 0, query.Errorf(query.ErrInvalid, "the window %v", err)
	}
	return time.Duration(d), nil
}

func page(whole query.Advice, at cursor, limit int) query.Advice {
	part, room := whole, query.PageBytes
	part.IdleGPUs = take(whole.IdleGPUs[at.gpus:], limit, &room)
	part.Items = take(whole.Items[at.items:], limit, &room)
	if items, gpus := at.items+len(part.Items), at.gpus+len(part.IdleGPUs); items < len(whole.Items) || gpus < len(whole.IdleGPUs) {
		part.Next = fmt.Sprintf(cursorFormat, items, gpus, at.report)
	}
	return part
}

func take[T any](list []T, limit int, room *int) []T {
	n := 0
	for ; n < len(list) && *room > 0 && (limit <= 0 || n < limit); n++ {
		encoded, _ := json.Marshal(list[n]) // the reply's own encoding reports any error
		*room -= len(encoded)
	}
	return list[:n]
}
