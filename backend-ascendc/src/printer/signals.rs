//! Barriers and flags, each on a line of its own.

use std::collections::BTreeMap;

use tilepipe_lowering::{BufferKind, QueueAction, Signal, Statement, Synchronisation, walk};

use super::body::Body;
use super::helpers;
use super::names::channel_stem;

impl Body<'_, '_> {
    pub(super) fn signal(&mut self, sync: &Synchronisation) {
        let flag = |id: u8| self.flags.get(&id).cloned().unwrap_or(id.to_string());
        match sync.signal {
            Signal::Barrier(pipe) => self.lines.line(&format!("PipeBarrier<PIPE_{pipe}>();")),
            Signal::BarrierAll => self.lines.line("PipeBarrier<PIPE_ALL>();"),
            Signal::Flag { from, to } => {
                self.unit.need(helpers::SYNC_PIPES);
                self.lines
                    .line(&format!("SyncPipes<HardEvent::{from}_{to}>();"));
            }
            Signal::CrossCoreSet { mode, pipe, id } => {
                self.code(
                    sync.site,
                    &format!("CrossCoreSetFlag<{mode}, PIPE_{pipe}>({});", flag(id)),
                );
            }
            Signal::CrossCoreWait { id } => {
                self.code(sync.site, &format!("CrossCoreWaitFlag({});", flag(id)))
            }
            Signal::AllCores { is_vector_only } => {
                self.code(sync.site, &format!("SyncAll<{is_vector_only}>();"))
            }
        }
    }

    /// Names each flag of a channel, after the queue operation that it directly follows.
    pub(super) fn declare_flags(&mut self, statements: &[Statement]) {
        let (program, mut previous, mut wishes) = (self.unit.program, None, BTreeMap::new());
        walk(statements, &mut |statement| {
            if let (Some(&Statement::Queue(step)), Statement::Sync(sync)) =
                (previous.replace(statement), statement)
                && let Signal::CrossCoreSet { id, .. } | Signal::CrossCoreWait { id } = sync.signal
                && let channel = program.buffer(step.buffer)
                && matches!(channel.kind, BufferKind::Channel { .. })
            {
                let state = match step.action {
                    QueueAction::Alloc(_) | QueueAction::Free(_) => "free",
                    _ => "full",
                };
                wishes
                    .entry(id)
                    .or_insert_with(|| format!("{}_{state}", channel_stem(&channel.name)));
            }
        });
        let mut constants = Vec::new();
        for (id, wish) in wishes {
            let name = self.names.claim(&wish);
            constants.push(format!("{name} = {id}"));
            self.flags.insert(id, name);
        }
        if !constants.is_empty() {
            self.lines
                .comment("Cross-core flags, which count a channel's slots in GM.");
            self.lines
                .line(&format!("constexpr uint16_t {};", constants.join(", ")));
        }
    }
}
