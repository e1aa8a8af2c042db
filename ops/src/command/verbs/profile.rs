//! `tilepipe profile`.

use crate::command::arguments::Profile as Arguments;
use crate::command::failure::{Failure, Outcome};
use crate::command::files::{Replacement, check_output, file_behind};
use crate::command::print;
use crate::profile::{Profile, ProfileError};

pub fn profile(arguments: &Arguments) -> Outcome {
    let [trace, svg] =
        [&arguments.trace, &arguments.svg].map(|path| path.as_deref().map(file_behind));
    if trace.is_some() && trace == svg {
        return Err(Failure::bad_input("--trace and --svg name the same file"));
    }
    let formats: [fn(&Profile) -> String; 2] = [Profile::to_trace, Profile::to_svg];
    let files = [&arguments.trace, &arguments.svg].into_iter().zip(formats);
    let files = files.filter_map(|(path, format)| Some((path.as_deref()?, format)));
    let inputs = arguments.source.paths();
    (files.clone()).try_for_each(|(path, _)| check_output(path, &inputs, arguments.force))?;

    let source = (&arguments.source, &arguments.shapes);
    let profile = super::with_case(source, "profiling", |case, _| {
        (case.op()?.profile()).map_err(|error| match ProfileError::of(&error) {
            Some(ProfileError::TooLong { .. }) => Failure::bad_input(error),
            _ => Failure::from(error),
        })
    })?;
    let drafts = files.map(|(path, format)| {
        Replacement::write(path, |file| file.write_all(format(&profile).as_bytes()))
    });
    // Neither file is replaced unless both could be written.
    let drafts: Vec<_> = drafts.collect::<Outcome<_>>()?;
    drafts.into_iter().try_for_each(Replacement::commit)?;
    if arguments.json {
        print(&profile.to_json())
    } else {
        print(&profile.to_string())
    }
}
