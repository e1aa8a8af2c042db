//! Follows a loop until one more step adds nothing to what may be running.

use std::collections::BTreeMap;

use super::{Analysis, Need};
use crate::synchronise::extent::{Extent, Stepping};
use crate::synchronise::footprint::Storage;
use crate::synchronise::pending::Pending;
use crate::synchronise::tasks;
use crate::{BufferKind, Loop, Pipe, Pipeline, walk};
use tilepipe_tile::backend::Role;

impl Analysis<'_> {
    /// Follows a loop. What its body needs only for accesses from before the loop moves in front of
    /// it, since inside it would hold back the copies of every step. A vector barrier stays: it
    /// holds nothing back, and may serve the steps too.
    pub(super) fn hoisting(
        &mut self,
        position: usize,
        mut pending: Pending,
        follow: impl Fn(&mut Self, Pending) -> Pending,
    ) -> Pending {
        let outer = self.depth;
        self.depth += 1;
        let mut after = follow(self, pending.clone());
        let mut hoisted = Vec::<Need>::new();
        for need in self.needs[position + 1..self.position].iter().flatten() {
            let is_vector_barrier = [need.event.from, need.event.to] == [Pipe::Vector; 2];
            if need.depth > outer || is_vector_barrier {
                continue;
            }
            match hoisted.iter_mut().find(|other| other.event == need.event) {
                Some(other) => other.depth = other.depth.max(need.depth),
                None => hoisted.push(*need),
            }
        }
        if !hoisted.is_empty() {
            hoisted.iter().for_each(|need| pending.order(need.event));
            self.needs[position] = hoisted;
            self.position = position + 1;
            after = follow(self, pending);
        }
        self.depth = outer;
        after.leave_loop(outer);
        after
    }

    pub(super) fn repeated(&mut self, repeated: &Loop, before: Pending) -> Pending {
        let stepping = Stepping {
            first: repeated.first_variable(),
            indices: vec![repeated.index],
            step: repeated.step,
        };
        let [start, end, step] =
            [repeated.start, repeated.end, repeated.step].map(|it| self.interval(it));
        let may_repeat = start.low.saturating_add(step.low) < end.high;
        let unshared = self.unshared_tensors(repeated);
        let (first, mut head) = (self.position, before.clone());
        let mut after = loop {
            self.position = first;
            let after = self.block(&repeated.body, head.clone());
            let mut next = after.one_step_later(&stepping, &mut self.program.scalars);
            next.retain(|entry| !unshared.contains(&entry.footprint.storage));
            if repeated.is_disjoint {
                let is_temporary = |id| self.program.buffer(id).kind == BufferKind::Temporaries;
                next.retain(|entry| matches!(entry.footprint.storage, Storage::Buffer(id) if is_temporary(id)));
            }
            if !may_repeat || !head.join(next) {
                break after;
            }
        };
        if start.high >= end.low {
            after.join(before);
        }
        after
    }

    /// If the loop that starts here is over tasks, the tensors in which no two of them conflict.
    fn unshared_tensors(&mut self, repeated: &Loop) -> Vec<Storage> {
        let mut count = 0;
        if repeated.is_tasks {
            walk(&repeated.body, &mut |_| count += 1);
        }
        let mut accesses = BTreeMap::<_, Vec<&[Extent]>>::new();
        let usages = self.usages[self.position..][..count].iter().flatten();
        for footprint in usages.flat_map(|usage| &usage.footprints) {
            if let Storage::Tensor(tensor) = footprint.storage {
                accesses.entry(tensor).or_default().push(&footprint.extents);
            }
        }
        // The CPU refuses two tasks that write one element of an output.
        accesses.retain(|&tensor, accesses| {
            self.program.tensor(tensor).role == Some(Role::Output)
                || tasks::are_disjoint(&mut self.program.scalars, repeated.index, accesses)
        });
        accesses.into_keys().map(Storage::Tensor).collect()
    }

    /// A pipeline starts with its producer and ends with its consumer. If the producer leads, each
    /// stage can also follow itself.
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline, before: Pending) -> Pending {
        let stepping = Stepping {
            first: pipeline.first_variable(),
            indices: vec![pipeline.produced, pipeline.consumed],
            step: self.program.scalars.constant(1),
        };
        let first = self.position;
        let (mut producing, mut consuming) = (before.clone(), Pending::default());
        let mut after = loop {
            self.position = first;
            let produced = self.block(&pipeline.produce, producing.clone());
            consuming.join(produced.clone());
            let consumed = self.block(&pipeline.consume, consuming.clone());
            let scalars = &mut self.program.scalars;
            let next = consumed.one_step_later(&stepping, scalars);
            let mut has_changed = false;
            if pipeline.lead > 0 {
                has_changed |= producing.join(produced.one_step_later(&stepping, scalars));
                has_changed |= consuming.join(next.clone());
            }
            if !(producing.join(next) || has_changed) {
                break consumed;
            }
        };
        if self.interval(pipeline.count).low < 1 {
            after.join(before);
        }
        after
    }
}
