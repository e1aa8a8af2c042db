//! Runs a kernel's host side alone, to learn which buffers it declares.

use std::cell::Cell;

use crate::backend::{
    BufferInfo, Copies, CubeUnit, Host, Identity, LineStatement, Phase, Product, Queues, RawView,
    Requirement, Role, Sink, SmallProducts, Spmd, Statement, Step, TensorId, TileId, Transfer,
    VectorUnit, WindowStatement,
};
use crate::expr::Node;
use crate::position::Place;
use crate::side::SideKind;
use crate::{Backend, Chip, DType, Kernel, Memory, Pipe, Result, Shapes, Site};

/// Rows in UB start on a multiple of this many bytes.
const ROW_ALIGNMENT: usize = 32;

/// The bytes of UB that `kernel` declares for `plan`.
pub(super) fn ub_bytes<K: Kernel>(
    kernel: &K,
    plan: &K::Plan,
    chip: &Chip,
    shapes: &Shapes,
) -> usize {
    let host = DryRun {
        shapes,
        bytes: Cell::new(0),
    };
    // The real run meets the same error, and reports it.
    _ = kernel.run(plan, &Pipe::new(&host, chip, shapes, kernel.kernel_type()));
    host.bytes.get()
}

struct DryRun<'a> {
    shapes: &'a Shapes,
    bytes: Cell<usize>,
}

impl Host<NoCore> for DryRun<'_> {
    fn extent(&self, tensor: TensorId, axis: usize) -> i64 {
        i64::try_from(self.shapes.tensors()[tensor.0].shape()[axis]).unwrap_or(i64::MAX)
    }

    /// No buffer's size depends on a stride.
    fn stride(&self, _: TensorId, _: usize) -> i64 {
        1
    }

    fn bind(&self, _: Site, _: TensorId, _: Role) {}

    fn workspace(&self, _: Site, _: &str, _: DType, _: &[i64]) -> Result<TensorId> {
        Ok(TensorId(self.shapes.tensors().len()))
    }

    fn require(&self, _: Requirement<i64>) -> Result<()> {
        Ok(())
    }

    fn phase(
        &self,
        phase: &Phase<'_, i64>,
        _: &(dyn Fn(&NoCore) -> Result<()> + Sync),
    ) -> Result<()> {
        let in_ub = |buffer: &&BufferInfo| buffer.place.memory() == Some(Memory::Ub);
        let sizes = phase.buffers.iter().filter(in_ub).map(|buffer| {
            let [rows, cols] = buffer.capacity;
            let blocks = cols
                .saturating_mul(buffer.dtype.size())
                .div_ceil(ROW_ALIGNMENT);
            [rows, blocks, buffer.count]
                .into_iter()
                .fold(ROW_ALIGNMENT, usize::saturating_mul)
        });
        self.bytes.set(sizes.fold(0, usize::saturating_add));
        Ok(())
    }
}

/// A dry run starts no phase, so its core has no values and its methods are never called.
enum NoCore {}

macro_rules! never_called {
    ($(fn $method:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, $(_: $argument),*) -> $result {
            match *self {}
        }
    )*};
}

impl Backend for NoCore {}

impl Spmd for NoCore {
    type Int = i64;

    never_called! {
        fn identity(Identity) -> i64;
        fn for_tasks(Site, i64, Step<'_, i64>) -> Result<()>;
        fn repeat(Site, i64, &mut [i64], &dyn Fn(i64, &mut [i64]) -> Result<()>) -> Result<()>;
        fn branch(Site, i64, &dyn Fn() -> Result<()>, &dyn Fn() -> Result<()>) -> Result<()>;
        fn require(Requirement<i64>) -> Result<()>;
        fn pipeline(Site, i64, usize, Step<'_, i64>, Step<'_, i64>) -> Result<()>;
        fn section(Site, SideKind, usize, &mut dyn FnMut() -> Result<()>) -> Result<()>;
    }
}

impl Queues for NoCore {
    never_called! {
        fn alloc(Site, TileId, [i64; 2]) -> Result<()>;
        fn enque(Site, TileId, Option<[Place; 2]>) -> Result<()>;
        fn deque(Site, TileId, [i64; 2], Option<[Place; 2]>) -> Result<()>;
        fn free(Site, TileId) -> Result<()>;
    }
}

impl Copies for NoCore {
    never_called! {
        fn copy(&Transfer<'_, i64>) -> Result<()>;
        fn read(Site, &RawView<i64>) -> Result<i64>;
        fn print(Site, &str, &RawView<i64>) -> Result<()>;
    }
}

impl VectorUnit for NoCore {
    never_called! {
        fn multiply_matrices(&SmallProducts<i64>) -> Result<()>;
        fn on_windows(&WindowStatement<i64>) -> Result<()>;
        fn along_lines(&LineStatement<i64>) -> Result<()>;
    }

    fn evaluate<N: Node<i64>, K: Sink>(&self, _: &Statement<'_, i64>, _: &N) -> Result<()> {
        match *self {}
    }
}

impl CubeUnit for NoCore {
    never_called! {
        fn multiply(&Product<i64>) -> Result<()>;
    }
}
