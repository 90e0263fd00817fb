package assemble

import (
	"cmp"
	"context"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

func (a assembler) handleSubmission(ctx context.Context, m bus.Message) error {
	submission, err := submissions.Topic.Decode(m)
	if err != nil {
		return err
	}
	if len(submission.Pieces) > 0 {
		return a.assemble(ctx, submission)
	}
	return a.withParked(ctx, submission.ID, &submission.Pieces, func() error { return a.assemble(ctx, submission) })
}

// publishFunc publishes the events of a piece that has been added to its gang.
type publishFunc = func(context.Context) error

// assemble decides a submission, and carries the decision out.
//
// The records are written before the verdict is published, so that a client can get its gang as soon
// as it has the verdict. The gangs' events are published last, so that the verdict comes before them.
func (a assembler) assemble(ctx context.Context, submission submissions.Checked) error {
	decision, err := a.decide(ctx, submission)
	if err != nil {
		return err
	}
	var publishers []publishFunc
	for i, decided := range decision.Pieces {
		if decided.Gang == "" {
			continue
		}
		publish, err := a.addPiece(ctx, submission, i, decided)
		if err != nil {
			return err
		}
		publishers = append(publishers, publish)
	}
	if err := a.intake.AnnounceVerdict(ctx, submission.ID, decision); err != nil {
		return err
	}
	for _, publish := range publishers {
		if err := publish(ctx); err != nil {
			return err
		}
	}
	return nil
}

// addPiece adds the submission's piece with that index to its gang, and updates the ticket on the gang's name.
func (a assembler) addPiece(ctx context.Context, s submissions.Checked, index int, decided intake.PieceDecision) (publishFunc, error) {
	piece := s.Pieces[index]
	input := gang.AddPiece{
		ID:          decided.Gang,
		Arrival:     s.Seq,
		Spec:        piece.Spec,
		Roles:       piece.Without(decided.Duplicates),
		Traceparent: s.Traceparent,
	}
	input.Spec.Name = gangName(piece, decided.Gang)

	stage := a.stageIfLive
	if beginsGang(s, index, decided) {
		stage = a.Gangs.Stage
	}
	publish, err := stage(ctx, input)
	if err != nil {
		return nil, err
	}
	if piece.Spec.Name == "" {
		return publish, nil
	}
	return publish, a.intake.SettleName(ctx, s.ID, input)
}

// stageIfLive stages a later piece of a gang. When such a piece is delivered again,
// nothing may be left of its gang, and the piece must not create the gang anew.
func (a assembler) stageIfLive(ctx context.Context, piece gang.AddPiece) (publishFunc, error) {
	record, err := a.Gangs.Live(ctx, gang.Ref{Queue: piece.Spec.Queue, ID: piece.ID})
	if err != nil {
		return nil, err
	}
	if !record.Exists() {
		return func(context.Context) error { return nil }, nil
	}
	return a.Gangs.Stage(ctx, piece)
}

// beginsGang reports whether the submission's piece with that index is its gang's first.
// A gang's id is derived from its first piece.
func beginsGang(s submissions.Checked, index int, decided intake.PieceDecision) bool {
	return decided.Gang == ids.Gang(s.ID, index)
}

// gangName names an unnamed gang after the id of its first job. Such a name can be resolved without a ticket.
func gangName(piece model.Piece, id string) string {
	return cmp.Or(piece.Spec.Name, ids.Job(id, 0))
}
