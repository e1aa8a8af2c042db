//! Splits a recording by side, and turns each side's work into instructions.

mod launch;
mod prune;

use super::builder::Builder;
use super::recorded::{Phase, Recording, View, Work};
use super::{Loop, Pipeline, Program, QueueAction, Statement, Tile, cube, vector, walk};
use tilepipe_tile::Result;
use tilepipe_tile::position::Place;
use tilepipe_tile::side::SideKind;

/// Values that are hoisted out of loops may take one in `hoisted_part` of UB's spare bytes.
pub(super) fn translate(recording: Recording, hoisted_part: usize) -> Result<Program> {
    let Recording {
        mut program,
        stated_type,
        mut phases,
    } = recording;
    launch::decide(&mut program, stated_type, &phases)?;
    let distances = vector::declare_distances(&mut program, &phases);
    vector::hoist(&mut program, &mut phases, hoisted_part);
    for phase in &phases {
        let cube = side_of(&mut program, phase, SideKind::Cube, None)?;
        let vector = side_of(&mut program, phase, SideKind::Vector, distances)?;
        program.phases.push(super::Phase {
            site: phase.site,
            side: phase.side,
            cube,
            vector,
        });
    }
    Ok(program)
}

fn side_of(
    program: &mut Program,
    phase: &Phase,
    side: SideKind,
    distances: Option<View>,
) -> Result<Vec<Statement>> {
    if !launch::has_work(phase, side) {
        return Ok(Vec::new());
    }
    let takes_part = launch::takes_part(program, phase);
    let statements = prune::for_side(program, side, &phase.body)?;
    let mut builder = Builder::new(program);
    builder.distances = distances;
    builder.single_width = vector::single_width_tiles(builder.program, &statements);
    builder.block(|builder| {
        let body = |builder: &mut Builder<'_>| append(builder, &statements);
        builder.branch(phase.site, takes_part, body, |_| Ok(()))
    })
}

fn append(builder: &mut Builder<'_>, statements: &[Statement<Work>]) -> Result<()> {
    for (position, statement) in statements.iter().enumerate() {
        let mut block = |body| builder.block(|builder| append(builder, body));
        let translated = match statement {
            Statement::Work(work) => {
                let later = &statements[position + 1..];
                post(builder, work, later).map_err(|error| error.at(work.site()))?;
                continue;
            }
            Statement::Branch(branch) => {
                builder.branch(
                    branch.site,
                    branch.condition,
                    |builder| append(builder, &branch.then),
                    |builder| append(builder, &branch.otherwise),
                )?;
                continue;
            }
            Statement::Loop(repeated) => Statement::Loop(Loop {
                site: repeated.site,
                is_tasks: repeated.is_tasks,
                is_disjoint: repeated.is_disjoint,
                index: repeated.index,
                start: repeated.start,
                end: repeated.end,
                step: repeated.step,
                carried: repeated.carried.clone(),
                body: block(&repeated.body)?,
            }),
            Statement::Pipeline(pipeline) => Statement::Pipeline(Pipeline {
                site: pipeline.site,
                count: pipeline.count,
                lead: pipeline.lead,
                produced: pipeline.produced,
                produce: block(&pipeline.produce)?,
                consumed: pipeline.consumed,
                consume: block(&pipeline.consume)?,
            }),
            Statement::Read(read) => Statement::Read(*read),
            Statement::Queue(_) | Statement::Check(_) | Statement::Sync(_) => {
                unreachable!("what belongs to one side is recorded as work")
            }
        };
        builder.push(translated);
    }
    Ok(())
}

fn post(builder: &mut Builder<'_>, work: &Work, later: &[Statement<Work>]) -> Result<()> {
    match work {
        Work::Queue(_, step) => builder.push(Statement::Queue(*step)),
        Work::Check(_, check) => builder.push(Statement::Check(check.clone())),
        Work::Copy(SideKind::Cube, transfer) => cube::copy(builder, transfer)?,
        Work::Copy(_, transfer) => vector::copy(builder, transfer)?,
        Work::Product(product) => cube::product(builder, product)?,
        Work::Get(site, variable, view) => vector::get(builder, site, *variable, view)?,
        Work::Print(site, label, view) => vector::print(builder, site, label, view)?,
        Work::Lines(lines) => vector::lines(builder, lines)?,
        Work::Assign(assignment) => {
            let inputs = work
                .views()
                .into_iter()
                .filter(|view| view.place == Place::VecIn);
            let spent = inputs
                .filter_map(|view| view.tile())
                .filter(|&tile| is_only_freed(tile, later));
            vector::assign(builder, assignment, &spent.collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

/// Whether `later` frees `tile` without looking at it again, so that its memory may be reused.
fn is_only_freed(tile: Tile, later: &[Statement<Work>]) -> bool {
    let (mut is_freed, mut is_viewed) = (false, false);
    walk(later, &mut |statement| match statement {
        Statement::Work(Work::Queue(_, step)) => {
            is_freed |= matches!(step.action, QueueAction::Free(freed) if freed == tile);
        }
        Statement::Work(work) => {
            is_viewed |= work.views().iter().any(|view| view.tile() == Some(tile))
        }
        _ => {}
    });
    is_freed && !is_viewed
}
