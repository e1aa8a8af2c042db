//! Moves what does not change in a loop out of it: index vectors, a weight's cast and the like.
//!
//! Only values for each row or for each column move, since they are short. Each gets a scratch tile,
//! which a new statement fills before the outermost loop in which the value stays the same.

use std::collections::{HashMap, HashSet};

use super::{task, temporaries};
use crate::builder::Builder;
use crate::record::add_scratch_line;
use crate::recorded::{Assignment, Input, Phase, View, Work};
use crate::terms::{Formula, Term, Terms};
use crate::vector::plane::LANES;
use crate::{Level, Program, Statement, Value, Variable, walk};
use tilepipe_tile::DType;
use tilepipe_tile::backend::{BufferId, Spread};
use tilepipe_tile::expr::Axis;

/// The new tiles take at most one in `part` of UB's spare bytes. The rest stay for the temporaries.
pub(crate) fn hoist(program: &mut Program, phases: &mut [Phase], part: usize) {
    let mut hoister = Hoister {
        spare_bytes: temporaries::spare_bytes(program) / part,
        program,
        loops: Vec::new(),
        lines: Vec::new(),
    };
    for phase in phases {
        hoister.block(&mut phase.body);
    }
}

struct Hoister<'a> {
    program: &'a mut Program,
    spare_bytes: usize,
    /// The loops around the present statement, the outermost first.
    loops: Vec<EnclosingLoop>,
    /// The scratch tiles so far, each with what it holds.
    lines: Vec<(Expression, View)>,
}

struct EnclosingLoop {
    /// The first of its variables. All later ones are defined inside it.
    first: Variable,
    /// The buffers that it writes, or whose queues it uses.
    changed: HashSet<BufferId>,
    /// The statements that go before it.
    hoisted: Vec<Assignment>,
}

/// A term with all that it reads, as a value for each column. The last of the terms is the root.
#[derive(Clone, Default)]
struct Expression {
    terms: Terms,
    inputs: Vec<Input>,
    /// What each term of the statement has become.
    copies: HashMap<Term, Term>,
}

/// What a term depends on.
#[derive(Clone, Copy, Default)]
struct Dependence {
    /// Whether it can differ from row to row, and from column to column.
    varies: [bool; 2],
    /// How many of the enclosing loops it cannot leave.
    depth: usize,
    reads_tile: bool,
}

impl Hoister<'_> {
    fn block(&mut self, statements: &mut Vec<Statement<Work>>) {
        for mut statement in std::mem::take(statements) {
            let enclosing = self.as_loop(&statement);
            let is_loop = enclosing.is_some();
            self.loops.extend(enclosing);
            if let Statement::Work(Work::Assign(assignment)) = &mut statement {
                self.simplify(assignment, self.loops.len());
            }
            for body in statement.bodies_mut() {
                self.block(body);
            }
            if let Some(ended) = self.loops.pop_if(|_| is_loop) {
                let hoisted = ended.hoisted.into_iter().map(Box::new);
                statements.extend(hoisted.map(|each| Statement::Work(Work::Assign(each))));
            }
            statements.push(statement);
        }
    }

    fn as_loop(&self, statement: &Statement<Work>) -> Option<EnclosingLoop> {
        let first = match statement {
            Statement::Loop(repeated) => repeated.first_variable(),
            Statement::Pipeline(pipeline) => pipeline.first_variable(),
            _ => return None,
        };
        let mut changed = HashSet::new();
        walk(std::slice::from_ref(statement), &mut |inner| match inner {
            Statement::Work(Work::Queue(_, step)) => changed.extend([step.buffer]),
            Statement::Work(work) => {
                let tiles = work.written().filter_map(|view| view.tile());
                changed.extend(tiles.map(|tile| self.program.tile(tile).buffer));
            }
            _ => {}
        });
        Some(EnclosingLoop {
            first,
            changed,
            hoisted: Vec::new(),
        })
    }

    /// Hoists the largest terms that can leave some of the `depth` loops around `assignment`.
    fn simplify(&mut self, assignment: &mut Assignment, depth: usize) {
        if depth == 0 || is_one_operation_on_halves(assignment) {
            return;
        }
        let (original, dependences) = (assignment.clone(), self.dependences(assignment));
        let (mut open, mut seen) = (vec![assignment.value], HashSet::new());
        while let Some(term) = open.pop() {
            if !seen.insert(term) {
                continue;
            }
            let on = dependences[term.index()];
            if on.depth < depth
                && let Some(input) = self.lift(&original, term, on)
            {
                (assignment.terms).replace(term, Formula::Input(assignment.inputs.len()));
                assignment.inputs.push(input);
            } else {
                open.extend(original.terms.formula(term).operands());
            }
        }
    }

    /// Computes `term` ahead, if that is possible and of use. Returns what `user` reads instead.
    fn lift(&mut self, user: &Assignment, term: Term, on: Dependence) -> Option<Input> {
        let (axis, spread) = match on.varies {
            [true, false] => (Axis::Row, Spread::PerRow),
            [false, true] => (Axis::Col, Spread::PerCol),
            _ => return None,
        };
        let dtype = computed_type(user, term)?;
        let length = task::shape(&mut Builder::new(self.program), user)[axis as usize];
        // The checks of the length stay in the loop, and must not be relied on before it.
        let capped = self.program.scalars.min(length.value, length.most);
        let capped = self.program.scalars.max(capped, 0);
        let mut expression = Expression::default();
        let value = expression.copy(user, term, capped);
        let line = self.line_for(&expression, user, dtype, length.most)?;
        let filled = match on.reads_tile {
            true => line.with_cols(capped),
            false => line,
        };
        let mut hoisted = Assignment {
            site: user.site,
            shape: filled.shape(),
            inputs: expression.inputs,
            terms: expression.terms,
            value,
            destination: Some(filled),
            reduced: None,
            unchecked_gathers: Vec::new(),
        };
        let earlier = &self.loops[on.depth].hoisted;
        if !earlier.iter().any(|each| each.destination == Some(filled)) {
            self.simplify(&mut hoisted, on.depth);
            self.loops[on.depth].hoisted.push(hoisted);
        }
        Some(Input::Tile(line.with_cols(length.value), spread))
    }

    /// A scratch tile of at least `length` for `expression`, if there is one or UB has room.
    fn line_for(
        &mut self,
        expression: &Expression,
        user: &Assignment,
        dtype: DType,
        length: usize,
    ) -> Option<View> {
        let scalars = &self.program.scalars;
        let known = self.lines.iter().find(|(held, line)| {
            held.is_same(expression) && scalars.interval(line.shape()[1]).low >= length as i64
        });
        if let Some(&(_, line)) = known {
            return Some(line);
        }
        let length = length
            .checked_next_multiple_of(LANES)
            .filter(|&it| it > 0)?;
        self.spare_bytes = (self.spare_bytes).checked_sub(length.saturating_mul(dtype.size()))?;
        let name = expression.name(self.program, dtype);
        let line = add_scratch_line(self.program, name.into(), user.site, dtype, length);
        self.lines.push((expression.clone(), line));
        Some(line)
    }

    /// By term.
    fn dependences(&self, assignment: &Assignment) -> Vec<Dependence> {
        let mut all = Vec::<Dependence>::new();
        for formula in assignment.terms.formulas() {
            let mut own = Dependence::default();
            match *formula {
                Formula::Index(axis) => own.varies[axis as usize] = true,
                Formula::Scalar(value) | Formula::FloatScalar(value) => {
                    own.depth = self.depth_of(value);
                }
                Formula::Input(slot) | Formula::Gather(slot, _) => {
                    own = self.of_input(assignment, slot);
                }
                _ => {}
            }
            for operand in formula.operands().into_iter().map(|term| all[term.index()]) {
                own.varies = [0, 1].map(|axis| own.varies[axis] || operand.varies[axis]);
                own.depth = own.depth.max(operand.depth);
                own.reads_tile |= operand.reads_tile;
            }
            all.push(own);
        }
        all
    }

    fn of_input(&self, assignment: &Assignment, slot: usize) -> Dependence {
        let mut own = Dependence {
            varies: [true; 2],
            depth: self.loops.len(),
            reads_tile: true,
        };
        let (view, axis) = match assignment.inputs[slot] {
            Input::Tile(view, Spread::PerRow) => (view, Axis::Row),
            Input::Tile(view, Spread::PerCol) => (view, Axis::Col),
            _ => return own,
        };
        own.varies = [axis == Axis::Row, axis == Axis::Col];
        let start = (view.region.start).map(|start| self.program.scalars.as_constant(start));
        if let (Some(tile), [Some(0), Some(0)], false) = (view.tile(), start, view.is_transposed) {
            let buffer = self.program.tile(tile).buffer;
            let changing = self.loops.iter().filter(|it| it.changed.contains(&buffer));
            own.depth = (changing.count()).max(self.depth_of(assignment.shape[axis as usize]));
        }
        own
    }

    /// How many of the enclosing loops `value` cannot leave.
    fn depth_of(&self, value: Value) -> usize {
        let level = self.program.scalars.level(value);
        let around = self.loops.iter();
        around.filter(|it| Level::After(it.first) <= level).count()
    }
}

impl Expression {
    /// Adds `term` of `source`, with its tiles cut to `length`.
    fn copy(&mut self, source: &Assignment, term: Term, length: Value) -> Term {
        if let Some(&copy) = self.copies.get(&term) {
            return copy;
        }
        let formula = match *source.terms.formula(term) {
            Formula::Index(_) => Formula::Index(Axis::Col),
            Formula::Input(slot) => {
                let view = source.inputs[slot].view().expect("the slot holds a tile");
                (self.inputs).push(Input::Tile(view.with_cols(length), Spread::PerCol));
                Formula::Input(self.inputs.len() - 1)
            }
            ref other => other.with_operands(|operand| self.copy(source, operand, length)),
        };
        let copy = self.terms.add(formula);
        self.copies.insert(term, copy);
        copy
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.terms.formulas(), &self.inputs) == (other.terms.formulas(), &other.inputs)
    }

    fn name(&self, program: &Program, dtype: DType) -> String {
        let tile = self.inputs.iter().find_map(|input| input.view()?.tile());
        let stem = tile.map_or("index", |tile| program.stem_of(tile));
        match self.terms.formulas() {
            [_] | [_, Formula::ToFloat(_)] => format!("{stem}_{dtype}"),
            _ => format!("from_{stem}"),
        }
    }
}

/// The type of `term`, if it is a number that takes instructions to compute.
fn computed_type(assignment: &Assignment, term: Term) -> Option<DType> {
    match *assignment.terms.formula(term) {
        Formula::Input(slot) if assignment.inputs[slot].view()?.dtype.size() == 4 => None,
        _ => number_type(assignment, term),
    }
}

fn number_type(assignment: &Assignment, term: Term) -> Option<DType> {
    use Formula::*;
    match *assignment.terms.formula(term) {
        Input(slot) | Gather(slot, _) => match assignment.inputs[slot].view()?.dtype {
            DType::Bool => None,
            dtype if dtype.is_float() => Some(DType::F32),
            _ => Some(DType::I32),
        },
        Float(_) | FloatScalar(_) | Unary(..) | ToFloat(_) | WithBits(_) | Custom(..) => {
            Some(DType::F32)
        }
        Int(_) | Scalar(_) | Index(_) | Bitwise(..) | ToInt(_) | ToBits(_) => Some(DType::I32),
        Binary(_, a, _) | Select(_, a, _) => number_type(assignment, a),
        Compare(..) | And(..) | Or(..) | Not(_) => None,
    }
}

/// Such a statement runs in half precision, with no cast to hoist.
fn is_one_operation_on_halves(assignment: &Assignment) -> bool {
    let is_half = |view: View| view.dtype == DType::F16;
    let is_leaf = |term| assignment.terms.formula(term).operands().is_empty();
    let operands = assignment.terms.formula(assignment.value).operands();
    assignment.destination.is_some_and(is_half)
        && assignment
            .inputs
            .iter()
            .filter_map(Input::view)
            .all(is_half)
        && operands.into_iter().all(is_leaf)
}
