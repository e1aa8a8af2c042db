//! Matching a launch's tensors with a project's.

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Argument, Arguments, Result, TensorInfo};

use crate::ProjectError;
use crate::project::Parameter;

/// The tensors in the order of `parameters`, if they fit them.
pub(super) fn in_order<'a, 'view>(
    parameters: &[Parameter],
    arguments: &'a mut Arguments<'view>,
) -> Result<Vec<&'a mut Argument<'view>>> {
    let shapes = arguments.shapes();
    for parameter in parameters {
        check(parameter, shapes.get(&parameter.name)?)?;
    }
    let mut ordered: Vec<_> = parameters.iter().map(|_| None).collect();
    for (name, argument) in arguments.iter_mut() {
        let tensor = name.to_string();
        let Some(position) = parameters.iter().position(|known| known.name == tensor) else {
            return Err(ArgumentError::Unused { tensor }.into());
        };
        if ordered[position].replace(argument).is_some() {
            return Err(ArgumentError::Duplicate { tensor }.into());
        }
    }
    Ok(ordered.into_iter().flatten().collect())
}

fn check(parameter: &Parameter, given: &TensorInfo) -> Result<()> {
    let (tensor, shape) = (parameter.name.clone(), given.shape());
    let has_whole_rows =
        given.matrix()[1] > 1 && !shape.contains(&0) && !given.is_last_axis_broadcast();
    Err(if given.dtype() != parameter.dtype {
        let (found, expected) = (given.dtype(), parameter.dtype);
        ArgumentError::DType {
            tensor,
            found,
            expected,
        }
        .into()
    } else if shape.len() != parameter.rank {
        let (found, expected) = (shape.len(), parameter.rank);
        ArgumentError::Rank {
            tensor,
            found,
            expected,
        }
        .into()
    } else if parameter.is_written && !given.is_writable() {
        ArgumentError::ReadOnly { tensor }.into()
    } else if parameter.is_last_axis_broadcast && has_whole_rows {
        let reason = format!(
            "the project was emitted for a `{tensor}` that is broadcast along its last axis, but \
             this one is not"
        );
        ProjectError::Refused { reason }.into()
    } else {
        return Ok(());
    })
}
