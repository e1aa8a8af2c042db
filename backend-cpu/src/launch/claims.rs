//! Who has touched which elements of a writable tensor in this phase.
//!
//! A core claims a window before it touches it, and a claim that conflicts is refused. That finds
//! every race whatever the timing, and is what makes the raw accesses sound.

use std::collections::BTreeMap;

use tilepipe_tile::error::{AccessError, CoreId};
use tilepipe_tile::{Atomic, Result, Site};

use super::window::Window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Atomic(Atomic),
}

impl Access {
    fn words(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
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
    pub task: Option<i64>,
}

impl Claimant {
    pub fn core(self) -> CoreId {
        CoreId::new(self.block, self.sub_core)
    }
}

/// Claims of one kind of access, so that those which cannot conflict are not searched.
struct Kind {
    access: Access,
    claims: BTreeMap<(Window, Claimant), Site>,
    /// The most that any claim's last element is beyond its first.
    reach: usize,
}

#[derive(Default)]
pub struct Claims {
    /// The first claim, until there is a second. A tiny launch then builds no tree.
    only: Option<(Window, Access, Claimant, Site)>,
    kinds: Vec<Kind>,
}

impl Claims {
    pub fn claim(
        &mut self,
        (name, shape): (&str, &[usize]),
        window: Window,
        access: Access,
        claimant: Claimant,
        site: Site,
    ) -> Result<()> {
        if let Some((window, access, claimant, site)) = self.only.take() {
            self.insert(window, access, claimant, site);
        } else if self.kinds.is_empty() {
            self.only = Some((window, access, claimant, site));
            return Ok(());
        }
        for kind in self
            .kinds
            .iter()
            .filter(|kind| kind.access != access || access == Access::Write)
        {
            let from = |first| (Window::least_from(first), Claimant::default());
            let nearby = from(window.first.saturating_sub(kind.reach))..from(window.last + 1);
            for ((theirs, other), &other_site) in kind.claims.range(nearby) {
                if *other != claimant
                    && let Some(index) = window.meets(theirs, shape)
                {
                    return Err(AccessError::Race {
                        tensor: name.into(),
                        index,
                        access: access.words(),
                        other: other.core(),
                        other_access: kind.access.words(),
                        other_site,
                    }
                    .into());
                }
            }
        }
        self.insert(window, access, claimant, site);
        Ok(())
    }

    fn insert(&mut self, window: Window, access: Access, claimant: Claimant, site: Site) {
        let kind = self.kind(access);
        kind.reach = kind.reach.max(window.last - window.first);
        kind.claims.insert((window, claimant), site);
    }

    fn kind(&mut self, access: Access) -> &mut Kind {
        let index = self
            .kinds
            .iter()
            .position(|kind| kind.access == access)
            .unwrap_or_else(|| {
                self.kinds.push(Kind {
                    access,
                    claims: BTreeMap::new(),
                    reach: 0,
                });
                self.kinds.len() - 1
            });
        &mut self.kinds[index]
    }
}
