package architecture_test

import (
	"go/ast"
	"go/token"
	"slices"
	"testing"
)

func TestPurePackagesHaveNoClockOrGoroutine(t *testing.T) {
	tree := readSource(t)
	for _, file := range tree.files {
		if file.isTest || !within(file.dir, pure...) {
			continue
		}
		for node := range ast.Preorder(file.File) {
			_, startsGoroutine := node.(*ast.GoStmt)
			if startsGoroutine || usesClock(node) {
				t.Errorf("%s: a pure package is given the time, and starts no goroutine", tree.positions.Position(node.Pos()))
			}
		}
	}
}

func usesClock(node ast.Node) bool {
	clock := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	selector, ok := node.(*ast.SelectorExpr)
	if !ok {
		return false
	}
	pkg, ok := selector.X.(*ast.Ident)
	return ok && pkg.Name == "time" && slices.Contains(clock, selector.Sel.Name)
}

// In `if slices.Reverse(list); len(list) == 0` and `if n++; n > limit`, a reader sees the condition and misses the effect.
func TestTheInitClauseOfAConditionOnlyDeclares(t *testing.T) {
	tree := readSource(t)
	for _, file := range tree.files {
		for node := range ast.Preorder(file.File) {
			clause := initClause(node)
			assignment, isAssignment := clause.(*ast.AssignStmt)
			declares := isAssignment && assignment.Tok == token.DEFINE
			if clause != nil && !declares {
				t.Errorf("%s: make this a statement of its own, before the condition", tree.positions.Position(clause.Pos()))
			}
		}
	}
}

func initClause(node ast.Node) ast.Stmt {
	switch statement := node.(type) {
	case *ast.IfStmt:
		return statement.Init
	case *ast.SwitchStmt:
		return statement.Init
	case *ast.TypeSwitchStmt:
		return statement.Init
	default:
		return nil
	}
}
