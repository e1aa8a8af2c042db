//! When an instruction may write beside a view.
//!
//! One call can cover many rows only if it also covers what lies between them, and a copy fills its
//! last block. Both are harmless if no other view shows those elements.

use std::collections::{HashMap, HashSet};

use crate::builder::Builder;
use crate::recorded::{View, Work};
use crate::{BufferKind, Level, Program, Statement, Tile, Value, walk};
use tilepipe_tile::backend::Region;

/// Whether nothing that is read again lies beside `view`, in its rows.
pub(super) fn is_alone_in_rows(builder: &mut Builder<'_>, view: &View) -> bool {
    view.tile().is_some_and(|tile| {
        let starts_row = builder.scalars().as_constant(view.region.start[1]) == Some(0);
        starts_row && ends_row(builder, view) || builder.single_width.contains(&tile)
    })
}

/// Whether `view` reaches to the last column of its tile.
pub(super) fn ends_row(builder: &mut Builder<'_>, view: &View) -> bool {
    let region = view.region;
    let end = builder.scalars().add(region.start[1], region.shape[1]);
    (view.tile()).is_some_and(|tile| builder.program.tile(tile).shape[1] == end)
}

/// The scratch tiles of which a phase never reads more columns than it last wrote.
pub(crate) fn single_width_tiles(
    program: &Program,
    statements: &[Statement<Work>],
) -> HashSet<Tile> {
    let mut regions = HashMap::<Tile, Vec<Region<Value>>>::new();
    for_views(statements, &mut |tile, view| {
        if program.buffer_of(tile).kind == BufferKind::Scratch {
            regions.entry(tile).or_default().push(view.region);
        }
    });
    let is_single_width = |(tile, regions): &(Tile, Vec<Region<Value>>)| {
        let along = |axis: usize| {
            let span = |region: &Region<Value>| [region.start[axis], region.shape[axis]];
            let first = span(&regions[0]);
            regions
                .iter()
                .all(|each| span(each) == first)
                .then_some(first)
        };
        let is_fixed = |value| program.scalars.level(value) <= Level::Core;
        // Columns that change from step to step could show what a wider step left behind.
        along(1).is_some_and(|cols| {
            cols.into_iter().all(is_fixed)
                || along(0).is_some() && starts_afresh(*tile, statements, regions.len())
        })
    };
    let tiles = regions.into_iter().filter(is_single_width);
    tiles.map(|(tile, _)| tile).collect()
}

fn for_views(statements: &[Statement<Work>], visit: &mut impl FnMut(Tile, &View)) {
    walk(statements, &mut |statement| {
        let Statement::Work(work) = statement else {
            return;
        };
        for view in work.views() {
            view.tile().inspect(|&tile| visit(tile, &view));
        }
    });
}

fn count_views(tile: Tile, statements: &[Statement<Work>]) -> usize {
    let mut count = 0;
    for_views(statements, &mut |seen, _| {
        count += usize::from(seen == tile)
    });
    count
}

/// Whether one write of `tile` comes before the rest of its `views` on every path.
fn starts_afresh(tile: Tile, statements: &[Statement<Work>], views: usize) -> bool {
    let uses = |statement| count_views(tile, std::slice::from_ref(statement));
    let Some(first) = statements.iter().find(|statement| uses(statement) > 0) else {
        return false;
    };
    match first {
        Statement::Work(work) => {
            let is_written = work.written().any(|view| view.tile() == Some(tile));
            is_written && uses(first) == 1 && count_views(tile, statements) == views
        }
        _ => (first.bodies().into_iter()).any(|body| starts_afresh(tile, body, views)),
    }
}
