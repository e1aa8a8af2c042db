//! Who has touched which elements of a writable tensor in this phase.
//!
//! A core claims a window before it touches it, and a claim that conflicts is refused. That finds
//! every race whatever the timing, and is what makes the raw accesses sound.

use std::collections::{BTreeMap, TryReserveError};
use std::ops::ControlFlow::Continue;

use tilepipe_tile::error::CoreId;
use tilepipe_tile::{Atomic, Site};

use super::shadow::{Lines, Shadow, proceed};
use super::window::{Window, Windows};

/// How many bits of a task's number a cell holds itself. The rest are in a record.
const TASK_BITS: u32 = 10;

/// The most claims that are compared with each other one by one.
const FEW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A write by index. Two of them conflict even if one claimant makes both, so that the verdict
    /// on a repeated index does not depend on how the indices are cut into tiles.
    Scatter,
    Atomic(Atomic),
}

impl Access {
    /// Whether it replaces the elements, and so cannot be shared.
    pub fn overwrites(self) -> bool {
        matches!(self, Self::Write | Self::Scatter)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Scatter => "scatters to",
            Self::Atomic(Atomic::Add) => "atomically adds to",
            Self::Atomic(Atomic::Max) => "atomically raises",
            Self::Atomic(_) => "atomically lowers",
        }
    }
}

/// Accesses by one claimant are in order, so they never conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claimant {
    pub block: usize,
    pub sub_core: Option<usize>,
    /// Tells a core's tasks apart. Consecutive numbers take the least memory.
    pub task: Option<i64>,
}

impl Claimant {
    pub fn core(self) -> CoreId {
        CoreId::new(self.block, self.sub_core)
    }

    #[inline]
    pub fn claim(self, access: Access, site: Site) -> Claim {
        Claim {
            claimant: self,
            access,
            site,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub claimant: Claimant,
    pub access: Access,
    pub site: Site,
}

impl Claim {
    /// Whether the two may not share an element.
    fn excludes(self, other: Self) -> bool {
        let is_repeat = [self.access, other.access] == [Access::Scatter; 2];
        let can_share = self.access == other.access && !self.access.overwrites();
        is_repeat || !can_share && self.claimant != other.claimant
    }
}

#[derive(Debug)]
pub enum Refusal {
    /// The element at `index` is under an `earlier` claim.
    Conflict {
        index: Vec<usize>,
        earlier: Claim,
    },
    OutOfMemory,
}

impl From<TryReserveError> for Refusal {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

#[derive(Default)]
pub struct Claims {
    /// The first claims, while they are few and plainly apart. A small launch then needs no table.
    few: Vec<(Window, Claim)>,
    table: Option<Box<Table>>,
}

/// For each element and kind of access, the [number](Table::number) of its first claim.
///
/// Many may read an element, or update it atomically. The next plane then has its second claimant:
/// whoever comes later with another kind of access is at most one of the two.
struct Table {
    shadow: Shadow,
    /// The kind of access that each plane of the shadow records.
    accesses: Vec<Access>,
    /// Claimants without the low bits of their tasks, and their lines.
    records: Vec<(Claimant, Site)>,
    /// Each record's place, counted from 1, by its claimant and the address of its line.
    places: BTreeMap<(Claimant, usize), u32>,
}

impl Claims {
    /// `windows` are within a tensor of `shape`.
    pub fn claim(
        &mut self,
        shape: &[usize],
        windows: Windows<'_>,
        claim: Claim,
    ) -> Result<(), Refusal> {
        if let Some(table) = &mut self.table {
            return table.claim(windows, claim);
        }
        let is_apart = |(window, earlier): &(Window, Claim)| {
            let mut axes = window[..shape.len()].iter().zip(windows.window);
            axes.any(|(a, b)| a.end <= b.start || b.end <= a.start) || !earlier.excludes(claim)
        };
        if self.few.len() < FEW && windows.shifts == [0] && self.few.iter().all(is_apart) {
            self.few.push((*windows.window, claim));
            return Ok(());
        }
        let mut table = Box::new(Table {
            shadow: Shadow::new(shape),
            accesses: Vec::new(),
            records: Vec::new(),
            places: BTreeMap::new(),
        });
        for (window, earlier) in &self.few {
            table.claim(window.into(), *earlier)?;
        }
        self.table.insert(table).claim(windows, claim)
    }

    /// The memory of the shadow and the records.
    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let table = self.table.as_ref().unwrap();
        let planes = table.shadow.planes.iter().map(|plane| plane.bytes());
        planes.sum::<usize>() + 2 * size_of_val(&table.records[..])
    }
}

impl Table {
    fn claim(&mut self, windows: Windows<'_>, claim: Claim) -> Result<(), Refusal> {
        let mut all = self.shadow.cover(windows)?;
        let (number, plane) = (self.number(claim)?, self.plane(claim.access));
        all.try_for_each(|lines| {
            self.check(&lines, claim)?;
            if !claim.access.overwrites() {
                self.note_second_claimant(plane, &lines, claim.claimant, number)?;
            }
            Ok(self.shadow.fill(plane, &lines, number)?)
        })
    }

    fn check(&self, lines: &Lines, claim: Claim) -> Result<(), Refusal> {
        for (plane, &access) in self.accesses.iter().enumerate() {
            let is_repeat = [access, claim.access] == [Access::Scatter; 2];
            let conflicts = |number| {
                number != 0 && (is_repeat || decode(&self.records, number).0 != claim.claimant)
            };
            if (access != claim.access || access.overwrites())
                && let Some((index, number)) = self.shadow.find(plane, lines, conflicts)
            {
                let (claimant, site) = decode(&self.records, number);
                let earlier = claimant.claim(access, site);
                return Err(Refusal::Conflict { index, earlier });
            }
        }
        Ok(())
    }

    fn note_second_claimant(
        &mut self,
        plane: usize,
        lines: &Lines,
        claimant: Claimant,
        number: u32,
    ) -> Result<(), TryReserveError> {
        let [first, second, ..] = &mut self.shadow.planes[plane..] else {
            unreachable!("an access that can be shared has two planes")
        };
        let mut visitor = |cells, earlier| {
            if earlier == 0 || decode(&self.records, earlier).0 == claimant {
                return Continue(());
            }
            proceed(second.fill(cells, number))
        };
        let outcome = (lines.iter()).try_for_each(|line| first.visit(line, &mut visitor));
        outcome.break_value().map_or(Ok(()), Err)
    }

    /// The first plane for `access`.
    fn plane(&mut self, access: Access) -> usize {
        let known = self.accesses.iter().position(|&other| other == access);
        known.unwrap_or_else(|| {
            let first = self.accesses.len();
            for _ in 0..if access.overwrites() { 1 } else { 2 } {
                self.accesses.push(access);
                self.shadow.add_plane();
            }
            first
        })
    }

    /// A number above 0 that stands for the claimant and the line.
    fn number(&mut self, Claim { claimant, site, .. }: Claim) -> Result<u32, Refusal> {
        let low = claimant.task.unwrap_or(0) & ((1 << TASK_BITS) - 1);
        let task = claimant.task.map(|task| task - low);
        let claimant = Claimant { task, ..claimant };
        let key = (claimant, std::ptr::from_ref(site).addr());
        let place = *self.places.entry(key).or_insert_with(|| {
            self.records.push((claimant, site));
            self.records.len() as u32
        });
        let high = place.checked_mul(1 << TASK_BITS);
        Ok(high.ok_or(Refusal::OutOfMemory)? + low as u32)
    }
}

/// What a [number](Table::number) stands for.
#[inline]
fn decode(records: &[(Claimant, Site)], number: u32) -> (Claimant, Site) {
    let (claimant, site) = records[(number >> TASK_BITS) as usize - 1];
    let low = i64::from(number % (1 << TASK_BITS));
    let task = claimant.task.map(|task| task + low);
    (Claimant { task, ..claimant }, site)
}
