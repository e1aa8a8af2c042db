//! `LocalTensor` variables, and the queue operations that define them.

use std::collections::{BTreeMap, HashMap};

use tilepipe_lowering::{BufferKind, Format, Local, QueueAction, QueueStep, Tile};
use tilepipe_tile::position::Place;

use super::body::Body;
use super::names::channel_stem;
use super::placement::Position;

/// The variable of a scratch tile or a temporary.
struct Window {
    position: Position,
    name: String,
}

#[derive(Default)]
pub(super) struct Tiles {
    queued: HashMap<Tile, String>,
    windows: BTreeMap<Tile, Window>,
    /// Tiles of the current block that were enqueued or freed, whose variables can be used again.
    pub(super) spent: Vec<Tile>,
}

impl Tiles {
    /// What the second pass keeps of the first.
    pub(super) fn surveyed(self) -> Self {
        Self {
            windows: self.windows,
            ..Self::default()
        }
    }
}

pub(super) fn type_name(format: Format) -> &'static str {
    match format {
        Format::F32 => "float",
        Format::F16 => "half",
        Format::Bf16 => "bfloat16_t",
        Format::I32 => "int32_t",
        Format::U32 => "uint32_t",
        Format::I16 => "int16_t",
        Format::U8 => "uint8_t",
        Format::I8 => "int8_t",
        Format::I64 => "int64_t",
        Format::I4 => "int4b_t",
    }
}

impl Body<'_, '_> {
    pub(super) fn local(&mut self, local: Local) -> String {
        let mut text = self.tile(local.tile);
        if local.format != self.unit.program.tile(local.tile).format {
            text += &format!(".ReinterpretCast<{}>()", type_name(local.format));
        }
        self.indexed(text, local.offset)
    }

    pub(super) fn tile(&mut self, tile: Tile) -> String {
        if let Some(name) = self.tiles.queued.get(&tile) {
            return name.clone();
        }
        let window = self.tiles.windows.entry(tile).or_insert_with(|| Window {
            position: self.position.clone(),
            name: String::new(),
        });
        window.position = window.position.covering(&self.position);
        window.name.clone()
    }

    /// Declares the scratch tiles and temporaries that the current statement is the first to need.
    pub(super) fn declare_windows(&mut self) {
        let program = self.unit.program;
        for (&tile, window) in &mut self.tiles.windows {
            if window.position.statement() != self.position.statement() {
                continue;
            }
            let (info, stem) = (program.tile(tile), program.stem_of(tile));
            let element = type_name(info.format);
            let call = match info.window.as_ref().map(|window| &window.bytes) {
                Some(bytes) => {
                    let count = bytes.len() / info.format.size();
                    format!("GetWithOffset<{element}>({count}, {})", bytes.start)
                }
                None => format!("Get<{element}>()"),
            };
            window.name = self.names.claim(stem);
            let (name, buffer) = (&window.name, &self.unit.buffers[info.buffer.index()]);
            self.lines.line(&format!("auto {name} = {buffer}.{call};"));
        }
    }

    pub(super) fn queue_step(&mut self, step: &QueueStep) {
        let BufferKind::Queue { depth, .. } = self.unit.program.buffer(step.buffer).kind else {
            return self.channel_step(step);
        };
        let queue = self.unit.buffers[step.buffer.index()].clone();
        let element = |tile| type_name(self.unit.program.tile(tile).format);
        let code = match step.action {
            QueueAction::Alloc(tile) if depth == 0 => {
                let declaration = format!("LocalTensor<{}>", element(tile));
                let name = self.name_tile(tile);
                self.code(step.site, &format!("{declaration} {name};"));
                format!("{queue}.AllocTensor({name});")
            }
            QueueAction::Alloc(tile) => {
                let call = format!("{queue}.AllocTensor<{}>()", element(tile));
                self.assignment(tile, &call)
            }
            QueueAction::Deque {
                tile,
                enqueued: Some(enqueued),
                ..
            } => {
                let name = self.tile(enqueued);
                self.tiles.queued.insert(tile, name.clone());
                format!("{queue}.DeQue({name});")
            }
            QueueAction::Deque { tile, route, .. } => {
                let positions = route
                    .map(|route| positions(route) + ", ")
                    .unwrap_or_default();
                let call = format!("{queue}.DeQue<{positions}{}>()", element(tile));
                self.assignment(tile, &call)
            }
            QueueAction::Enque { tile, route } => {
                self.tiles.spent.push(tile);
                let positions = route
                    .map(|route| format!("<{}>", positions(route)))
                    .unwrap_or_default();
                format!("{queue}.EnQue{positions}({});", self.tile(tile))
            }
            QueueAction::Free(tile) => {
                self.tiles.spent.push(tile);
                format!("{queue}.FreeTensor({});", self.tile(tile))
            }
            // At depth 0 the events are permanent, and the call does not exist.
            QueueAction::ReleaseEvents if depth == 0 => return,
            QueueAction::ReleaseEvents => format!("{queue}.FreeAllEvent();"),
        };
        self.code(step.site, &code);
    }

    /// Flags do a channel's queue operations, so all that is left is to find the slot.
    fn channel_step(&mut self, step: &QueueStep) {
        let (QueueAction::Alloc(tile) | QueueAction::Deque { tile, .. }) = step.action else {
            return;
        };
        let program = self.unit.program;
        let (channel, taken) = (
            program.buffer(step.buffer),
            &self.unit.buffers[step.buffer.index()],
        );
        match (
            program.tile(tile).slot.filter(|&slot| self.is_used(slot)),
            channel.count,
        ) {
            (Some(slot), 1) => self.bind(slot, "0"),
            (Some(slot), count) => {
                let (wish, text) = (
                    format!("{}_slot", channel_stem(&channel.name)),
                    format!("{taken}++ % {count}"),
                );
                self.define(step.site, slot, &wish, &text);
            }
            (None, 1) => {}
            (None, _) => self.code(step.site, &format!("++{taken};")),
        }
    }

    /// Assigns `call` to a spent variable of the same queue, or to a new one.
    fn assignment(&mut self, tile: Tile, call: &str) -> String {
        let program = self.unit.program;
        let kind = |tile| (program.tile(tile).buffer, program.tile(tile).format);
        let spent = self
            .tiles
            .spent
            .iter()
            .position(|&other| kind(other) == kind(tile));
        if let Some(position) = spent {
            let earlier = self.tiles.spent.remove(position);
            let name = self.tile(earlier);
            self.tiles.queued.insert(tile, name.clone());
            return format!("{name} = {call};");
        }
        let element = type_name(program.tile(tile).format);
        format!("LocalTensor<{element}> {} = {call};", self.name_tile(tile))
    }

    fn name_tile(&mut self, tile: Tile) -> String {
        let name = self
            .names
            .claim(&format!("{}_local", self.unit.program.stem_of(tile)));
        self.tiles.queued.insert(tile, name.clone());
        name
    }
}

pub(super) fn positions([source, destination]: [Place; 2]) -> String {
    format!("TPosition::{source}, TPosition::{destination}")
}
