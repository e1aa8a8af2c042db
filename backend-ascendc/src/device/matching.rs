//! Matching a launch's kernel and tensors with a project's.

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Argument, Arguments, Error, Result, TensorInfo};

use crate::project::{AnyKernel, Parameter, Scalar, inputs_first};
use crate::{Project, ProjectError};

/// The values that `kernel` gives to the scalars of `project`, unless it computes something else.
///
/// `recorded` says whether the project records the options of this launch, which holds in every
/// release.
pub(super) fn scalars_for(
    project: &Project,
    kernel: &dyn AnyKernel,
    recorded: Option<&Result<(), String>>,
    arguments: &mut Arguments<'_>,
) -> Result<Vec<Scalar>> {
    let (found, expected) = (project.kernel_name().into(), kernel.name().into());
    if found != expected {
        return Err(ProjectError::OtherKernel { found, expected }.into());
    }
    let in_kernel = |error: Error| error.in_kernel(kernel.name());
    let manifest = project.manifest();
    in_order(&manifest.tensors, arguments).map_err(in_kernel)?;
    // A scalar's value may depend on the shapes of this launch.
    let lower = || kernel.lower(&manifest.chip(), &inputs_first(&arguments.shapes()));
    let lowered = (!manifest.scalars.is_empty()).then(lower).transpose()?;
    check_options(recorded, || project.has_code_of(kernel, lowered.as_ref()))
        .map_err(|refusal| in_kernel(refusal.into()))?;
    let given = lowered.as_ref().map(Scalar::all_of).unwrap_or_default();
    let value = |wanted: &Scalar| {
        let is_same = |given: &&Scalar| (&given.name, given.dtype) == (&wanted.name, wanted.dtype);
        let missing = || in_kernel(ProjectError::OtherOptions.into());
        given.iter().find(is_same).cloned().ok_or_else(missing)
    };
    manifest.scalars.iter().map(value).collect()
}

fn check_options(
    recorded: Option<&Result<(), String>>,
    has_same_code: impl Fn() -> Option<bool>,
) -> Result<(), ProjectError> {
    match recorded {
        None if has_same_code() == Some(false) => Err(ProjectError::OtherOptions),
        // Options that give the same code differ only in their spelling, or are scalars.
        Some(Err(reason)) if has_same_code() != Some(true) => Err(ProjectError::Refused {
            reason: reason.clone(),
        }),
        _ => Ok(()),
    }
}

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
    } else if parameter.in_place_inputs != given.in_place_inputs() {
        ArgumentError::Option {
            option: format!("the list of inputs that are read from `{tensor}`"),
            value: format!("{:?}", given.in_place_inputs()),
            allowed: format!("{:?}, as in the project", parameter.in_place_inputs),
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
