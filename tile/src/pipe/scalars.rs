//! Numbers that are given at launch.

use super::Pipe;
use crate::backend::LaunchScalar;
use crate::error::ArgumentError;
use crate::expr::ScalarValue;
use crate::{Backend, Result};

impl<B: Backend> Pipe<'_, B> {
    /// Declares a number that is given at launch, such as an eps or a temperature: an `f32`, a
    /// `bool`, or an integer that fits in 32 bits. `value` is this launch's.
    ///
    /// A plain Rust number is compiled into emitted source. This one is a parameter of the host
    /// function, so another value needs no new build.
    pub fn scalar<V: ScalarValue>(&self, name: &'static str, value: V) -> Result<V::Runtime<B>> {
        let refusal = |option, value, allowed: &str| {
            let allowed = allowed.into();
            ArgumentError::Option {
                option,
                value,
                allowed,
            }
        };
        let raw = value.to_raw();
        let bits = i32::try_from(raw)
            .map_err(|_| refusal(format!("`{name}`"), raw.to_string(), "within 32 bits"))?;
        let names = &mut self.declared.borrow_mut().tensors;
        if names.contains(&name) || self.shapes.find(name).is_some() {
            let option = "the name of a scalar".into();
            return Err(refusal(option, format!("`{name}`"), "unique").into());
        }
        names.push(name);
        let is_float = V::IS_FLOAT;
        Ok(V::runtime(self.host.scalar(LaunchScalar {
            name,
            is_float,
            bits,
        })))
    }
}
