//! A tensor in GM, and checked access to its parts.
#![allow(unsafe_code)]

mod flat;
mod stacks;

pub use stacks::StackRows;

use std::sync::{Mutex, MutexGuard};

use tilepipe_tile::backend::{self, Region, Role};
use tilepipe_tile::error::{AccessError, ArgumentError};
use tilepipe_tile::{Argument, DType, Error, MAX_RANK, Name, Result, Site};

use super::Fidelity;
use super::claims::{Access, Claim, Claims, Refusal};
use super::coverage::Coverage;
use super::window::{Steps, Window, Windows, whole};
use crate::matrix::Matrix;
use crate::rectangle::{Outside, Rectangle};

/// A caller's view or a workspace. It must not outlive that memory.
pub struct Tensor {
    name: Name,
    pointer: *const u8,
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    role: Role,
    site: Option<Site>,
    shared: Mutex<Shared>,
}

#[derive(Default)]
pub struct Shared {
    claims: Claims,
    coverage: Option<Box<Coverage>>,
}

// SAFETY: an input is only read. Any other tensor is only touched through a claim, which keeps
// two threads from one element unless both read it or both hold the lock of `atomic_section`.
unsafe impl Sync for Tensor {}

impl Tensor {
    pub fn of_argument(name: &Name, argument: &mut Argument<'_>) -> Self {
        match argument {
            Argument::Input(view) => Self::new(
                name.clone(),
                view.as_ptr(),
                view.dtype(),
                view.shape(),
                view.strides(),
            ),
            Argument::Output(view) => {
                let pointer = view.as_mut_ptr();
                Self::new(
                    name.clone(),
                    pointer,
                    view.dtype(),
                    view.shape(),
                    view.strides(),
                )
            }
        }
    }

    /// `pointer` has room for `shape`.
    pub fn workspace(
        site: Site,
        name: &str,
        dtype: DType,
        shape: &[usize],
        pointer: *mut u8,
        fidelity: Fidelity,
    ) -> Self {
        let strides = row_major_pitches(shape).map(|pitch| pitch as isize);
        let mut tensor = Self::new(name.to_owned().into(), pointer, dtype, shape, &strides);
        // Like an output it starts unwritten, and like an in-out tensor it can be read.
        tensor.declare(site, Role::Output, fidelity);
        tensor.role = Role::InOut;
        tensor
    }

    /// The language refuses a tensor with too many axes before it is used.
    #[inline(always)]
    fn new(
        name: Name,
        pointer: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Self {
            name,
            pointer,
            dtype,
            rank: shape.len().min(MAX_RANK),
            shape: std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1)),
            strides: std::array::from_fn(|axis| strides.get(axis).copied().unwrap_or(0)),
            role: Role::Input,
            site: None,
            shared: Mutex::default(),
        }
    }

    /// The language gives a role other than input only to a caller's mutable view.
    pub fn declare(&mut self, site: Site, role: Role, fidelity: Fidelity) {
        (self.site, self.role) = (Some(site), role);
        if role == Role::Output && fidelity == Fidelity::Faithful && self.bytes() > 0 {
            self.lock().coverage = Some(Box::new(Coverage::new(self.shape())));
        }
    }

    pub fn start_phase(&mut self) {
        if let Ok(shared) = self.shared.get_mut() {
            shared.claims = Claims::default();
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub fn bytes(&self) -> usize {
        self.shape()
            .iter()
            .fold(self.dtype.size(), |bytes, &len| bytes.saturating_mul(len))
    }

    /// Whether nothing changes it during the launch.
    pub fn is_constant(&self) -> bool {
        self.role == Role::Input
    }

    /// Whether the kernel cannot read it.
    pub fn is_write_only(&self) -> bool {
        self.role == Role::Output
    }

    /// The elements of a view, which the claimant may touch in that way for the rest of the phase.
    pub fn access(
        &self,
        (base, region): (&backend::Matrix<i64>, &Region<i64>),
        claim: Claim,
    ) -> Result<Matrix> {
        if base.is_flat {
            return self.locate_flat(base, region);
        }
        let (matrix, corner) = self.locate(base, region)?;
        if let Some(claim) = self.needed(claim)
            && matrix.rows > 0
            && matrix.cols > 0
        {
            let window = Self::window(base, &corner, matrix);
            self.claim(&mut self.lock(), (&window).into(), claim)?;
        }
        Ok(matrix)
    }

    /// What to record of `claim`, if anything.
    #[inline(always)]
    fn needed(&self, mut claim: Claim) -> Option<Claim> {
        if self.is_constant() {
            assert_eq!(claim.access, Access::Read, "inputs are read-only by type");
            return None;
        }
        // A core may keep its own state in readable GM from task to task. Two tasks that write
        // one element of an output are wrong even when they happen to share a core.
        claim.claimant.task = claim.claimant.task.filter(|_| self.role == Role::Output);
        Some(claim)
    }

    /// The coordinates of the elements that [`locate`](Self::locate) found.
    fn window(base: &backend::Matrix<i64>, corner: &[usize; MAX_RANK], matrix: Matrix) -> Window {
        let mut window = corner.map(Steps::single);
        for (side, count) in [matrix.rows, matrix.cols].into_iter().enumerate() {
            if let Some(axis) = base.axes[side].map(usize::from) {
                window[axis] = Steps::new(corner[axis], count, base.steps[side]);
            }
        }
        window
    }

    fn claim(&self, shared: &mut Shared, windows: Windows<'_>, claim: Claim) -> Result<()> {
        let outcome = shared.claims.claim(self.shape(), windows, claim);
        outcome.map_err(|refusal| match refusal {
            Refusal::Conflict { index, earlier } => Error::from(AccessError::Race {
                tensor: self.name.to_string(),
                index,
                access: claim.access.words(),
                other: earlier.claimant.core(),
                other_access: earlier.access.words(),
                other_site: earlier.site,
            }),
            Refusal::OutOfMemory => self.out_of_memory(),
        })?;
        let gap = match &mut shared.coverage {
            Some(coverage) if claim.access.overwrites() => coverage.mark(windows).map(|()| None),
            Some(coverage) => coverage.first_gap(windows),
            None => Ok(None),
        };
        let Some(index) = gap.map_err(|_| self.out_of_memory())? else {
            return Ok(());
        };
        let name = self.name.to_string();
        Err(AccessError::Unwritten { name, index }.into())
    }

    #[cold]
    fn out_of_memory(&self) -> Error {
        Error::from(ArgumentError::Allocation {
            name: format!("the record of accesses to {}", self.name),
            shape: self.shape().to_vec(),
            dtype: DType::I32,
        })
    }

    /// Keeps other cores' atomic stores out while the guard lives.
    pub fn atomic_section(&self) -> MutexGuard<'_, Shared> {
        self.lock()
    }

    pub fn check_output_is_whole(&self) -> Result<()> {
        let (Role::Output, Some(site)) = (self.role, self.site) else {
            return Ok(());
        };
        let Some(coverage) = &mut self.lock().coverage else {
            return Ok(());
        };
        let gap = coverage.first_gap((&whole(self.shape())).into());
        let Some(first) = gap.map_err(|_| self.out_of_memory())? else {
            return Ok(());
        };
        let (tensor, elements) = (self.name.to_string(), self.bytes() / self.dtype.size());
        let count = elements - coverage.written_count();
        Err(Error::from(AccessError::OutputUnwritten {
            tensor,
            count,
            elements,
            first,
        })
        .at(site))
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Checks every coordinate. Returns the elements, and the coordinates of the first.
    #[inline(always)]
    fn locate(
        &self,
        base: &backend::Matrix<i64>,
        region: &Region<i64>,
    ) -> Result<(Matrix, [usize; MAX_RANK])> {
        let axes = base.axes.map(|axis| axis.map(usize::from));
        let bounds = axes.map(|axis| if axis.is_some() { usize::MAX } else { 1 });
        let rectangle = Rectangle::check(region, bounds).map_err(|outside| {
            let axis = axes[outside.side].unwrap_or(0);
            outside.of(&self.name, axis)
        })?;
        let [rows, cols] = rectangle.shape();
        let mut matrix = Matrix::row_major(self.pointer, self.dtype, rows, cols, 0);
        let mut corner = [0; MAX_RANK];
        if rectangle.is_empty() {
            return Ok((matrix, corner));
        }
        let (mut firsts, mut offset, mut is_inside) = (base.origin, 0_isize, true);
        for (side, range) in rectangle.0.iter().enumerate() {
            if let Some(axis) = axes[side] {
                let [first, end] = coordinates(base.origin[axis], range, base.steps[side]);
                firsts[axis] = first;
                is_inside &= end <= self.shape[axis] as i64;
            }
        }
        for axis in 0..self.rank.min(MAX_RANK) {
            corner[axis] = firsts[axis] as usize;
            is_inside &= corner[axis] < self.shape[axis];
            offset = offset.wrapping_add((firsts[axis] as isize).wrapping_mul(self.strides[axis]));
        }
        if !is_inside {
            return Err(self.out_of_bounds(base, rectangle));
        }
        let stride = |side: usize| {
            axes[side].map_or(1, |axis| {
                self.strides[axis].wrapping_mul(base.steps[side] as isize)
            })
        };
        matrix.pointer = self
            .pointer
            .wrapping_offset(offset * self.dtype.size() as isize);
        (matrix.row_stride, matrix.col_stride) = (stride(0), stride(1));
        Ok((matrix, corner))
    }

    /// The first axis on which `rectangle` leaves the tensor.
    #[cold]
    fn out_of_bounds(&self, base: &backend::Matrix<i64>, rectangle: Rectangle) -> Error {
        let error = (0..self.rank).find_map(|axis| {
            let side = base.axes.iter().position(|&side| side == Some(axis as u8));
            let (range, step) = side.map_or((&(0..1), 1), |it| (&rectangle.0[it], base.steps[it]));
            self.check_axis(axis, coordinates(base.origin[axis], range, step))
                .err()
        });
        error.expect("an axis is out of bounds")
    }

    #[inline(always)]
    fn check_axis(&self, axis: usize, [start, end]: [i64; 2]) -> Result<()> {
        let (side, limit) = (0, self.shape[axis] as i64);
        match start < 0 || end > limit {
            true => Err(Outside {
                side,
                start,
                end,
                limit,
            }
            .of(&self.name, axis)),
            false => Ok(()),
        }
    }
}

/// Where a `range` of steps from `origin`, which is not empty, starts and ends.
#[inline(always)]
fn coordinates(origin: i64, range: &std::ops::Range<usize>, step: usize) -> [i64; 2] {
    let at = |index: usize| origin.saturating_add_unsigned(index.saturating_mul(step) as u64);
    [at(range.start), at(range.end - 1).saturating_add(1)]
}

fn row_major_pitches(shape: &[usize]) -> [usize; MAX_RANK] {
    let (mut pitches, mut pitch) = ([0; MAX_RANK], 1_usize);
    for (axis, &len) in shape.iter().enumerate().rev() {
        pitches[axis] = pitch;
        pitch = pitch.saturating_mul(len);
    }
    pitches
}
