//! Declaring tensors.

use std::panic::Location;

use super::Pipe;
use crate::backend::{Role, TensorId};
use crate::error::ArgumentError;
use crate::{Backend, DType, Element, Global, Int, MAX_RANK, Read, ReadWrite, Result, Site, Write};

impl<B: Backend> Pipe<'_, B> {
    /// Whether the caller gave a tensor of this name, and its element type.
    pub fn dtype_of(&self, name: &str) -> Option<DType> {
        self.shapes.find(name).map(|tensor| tensor.dtype())
    }

    /// Declares a tensor that the kernel reads.
    #[track_caller]
    pub fn input<T: Element>(&self, name: &'static str) -> Result<Global<B, T, Read>> {
        self.tensor(name, Role::Input)
    }

    /// Declares an input that the caller may leave out.
    #[track_caller]
    pub fn optional_input<T: Element>(&self, name: &'static str) -> Result<Option<Global<B, T>>> {
        if self.dtype_of(name).is_some() {
            self.input(name).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Declares a tensor of which the kernel writes every element.
    #[track_caller]
    pub fn output<T: Element>(&self, name: &'static str) -> Result<Global<B, T, Write>> {
        self.tensor(name, Role::Output)
    }

    /// Declares an output that the caller may leave out.
    #[track_caller]
    pub fn optional_output<T: Element>(
        &self,
        name: &'static str,
    ) -> Result<Option<Global<B, T, Write>>> {
        if self.dtype_of(name).is_some() {
            self.output(name).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Declares a tensor that arrives with values, and that the kernel may read and write.
    #[track_caller]
    pub fn in_out<T: Element>(&self, name: &'static str) -> Result<Global<B, T, ReadWrite>> {
        self.tensor(name, Role::InOut)
    }

    /// Declares GM that the device allocates for this launch. It starts unwritten.
    #[track_caller]
    pub fn workspace<T: Element>(
        &self,
        name: &'static str,
        shape: &[Int<B>],
    ) -> Result<Global<B, T, ReadWrite>> {
        self.reserve(name, shape.len())?;
        let extents: Vec<_> = shape.iter().map(|len| len.0).collect();
        let id = self
            .host
            .workspace(Location::caller(), name, T::DTYPE, &extents)?;
        Ok(Global::new(id, name, shape.len(), |axis| shape[axis]))
    }

    /// The first tensor that the caller gave and the kernel never declared.
    pub(crate) fn unused_tensor(&self) -> Option<&str> {
        let declared = self.declared.borrow();
        let mut names = self
            .shapes
            .tensors()
            .iter()
            .flat_map(|tensor| tensor.names());
        names.find(|name| !declared.tensors.contains(name))
    }

    #[track_caller]
    fn tensor<T: Element, A>(&self, name: &'static str, role: Role) -> Result<Global<B, T, A>> {
        let (id, rank) = self.bind(Location::caller(), name, T::DTYPE, role)?;
        Ok(Global::new(id, name, rank, |axis| {
            Int(self.host.extent(id, axis))
        }))
    }

    fn bind(
        &self,
        site: Site,
        name: &'static str,
        expected: DType,
        role: Role,
    ) -> Result<(TensorId, usize)> {
        let id = TensorId(self.shapes.position(name)?);
        let tensor = &self.shapes.tensors()[id.0];
        let found = tensor.dtype();
        if found != expected {
            return Err(ArgumentError::DType {
                tensor: name.into(),
                found,
                expected,
            }
            .into());
        }
        if role != Role::Input && !tensor.is_writable() {
            return Err(ArgumentError::ReadOnly {
                tensor: name.into(),
            }
            .into());
        }
        self.reserve(name, tensor.shape().len())?;
        let is_in_place = !tensor.in_place_inputs().is_empty();
        (self.host).bind(site, id, if is_in_place { Role::InOut } else { role });
        Ok((id, tensor.shape().len()))
    }

    fn reserve(&self, name: &'static str, rank: usize) -> Result<()> {
        let names = &mut self.declared.borrow_mut().tensors;
        if names.contains(&name) {
            return Err(ArgumentError::Duplicate {
                tensor: name.into(),
            }
            .into());
        }
        if rank > MAX_RANK {
            return Err(ArgumentError::TooManyAxes {
                tensor: name.into(),
                found: rank,
            }
            .into());
        }
        names.push(name);
        Ok(())
    }
}
