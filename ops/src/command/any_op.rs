//! A call of any op, as the command uses it.

use tilepipe_tile::{Chip, Result};

use crate::call::{Call, Inputs, Operator, OptionText, Options, Port};
use crate::profile::Profile;
use crate::{AnyDevice, Arrays, Project};

/// The library's calls, without their type parameters.
pub trait AnyOp {
    fn ports(&self) -> &'static [Port];
    fn set(&mut self, inputs: Inputs<'static>, options: &OptionText) -> Result<()>;
    fn options(&self) -> OptionText;
    fn run_on(&self, device: &AnyDevice) -> Result<Arrays>;
    fn run_into(&self, device: &AnyDevice, out: &mut Arrays) -> Result<()>;
    fn emit(&self, name: Option<&str>, chip: &Chip) -> Result<Project>;
    fn profile(&self) -> Result<Profile>;
    fn prepare_timing(&mut self, is_prepacked: bool) -> Result<()>;
}

impl<O: Operator + Options> AnyOp for Call<'static, O, Arrays> {
    fn ports(&self) -> &'static [Port] {
        O::INPUTS
    }

    fn set(&mut self, inputs: Inputs<'static>, options: &OptionText) -> Result<()> {
        self.inputs = inputs;
        self.operator.read(options)
    }

    fn options(&self) -> OptionText {
        self.operator.write()
    }

    fn run_on(&self, device: &AnyDevice) -> Result<Arrays> {
        crate::call::run_on(self, device)
    }

    fn run_into(&self, device: &AnyDevice, out: &mut Arrays) -> Result<()> {
        Call::run_into(self, device, out)
    }

    fn emit(&self, name: Option<&str>, chip: &Chip) -> Result<Project> {
        match name {
            Some(name) => crate::emit_as(self, name, chip),
            None => crate::emit_for(self, chip),
        }
    }

    fn profile(&self) -> Result<Profile> {
        crate::profile(self)
    }

    fn prepare_timing(&mut self, is_prepacked: bool) -> Result<()> {
        self.inputs.require_types(O::INPUTS)?;
        self.operator.prepare_timing(&mut self.inputs, is_prepacked)
    }
}
