//! The host model's C++, embedded so that the packaged crate needs no checkout.

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../model/", $name))),)*]
    };
}

/// Each file's path within the model, and its text.
pub(super) const MODEL_FILES: &[(&str, &str)] = embed![
    "include/acl/acl.h",
    "include/ascend_model/atomics.h",
    "include/ascend_model/copies.h",
    "include/ascend_model/cube.h",
    "include/ascend_model/debug.h",
    "include/ascend_model/dialect.h",
    "include/ascend_model/fixpipe.h",
    "include/ascend_model/launch.h",
    "include/ascend_model/numbers.h",
    "include/ascend_model/queues.h",
    "include/ascend_model/scalar.h",
    "include/ascend_model/site.h",
    "include/ascend_model/static_tensors.h",
    "include/ascend_model/sync.h",
    "include/ascend_model/tensors.h",
    "include/ascend_model/vector_arithmetic.h",
    "include/ascend_model/vector_compare.h",
    "include/ascend_model/vector_lanes.h",
    "include/ascend_model/vector_movement.h",
    "include/ascend_model/vector_packing.h",
    "include/ascend_model/vector_reduce.h",
    "include/ascend_model/vector_sort.h",
    "include/ascend_model/vector_transpose.h",
    "include/ascend_model/views.h",
    "include/kernel_operator.h",
    "include/utils/debug/asc_printf.h",
    "runtime/acl.cpp",
    "runtime/clocks.h",
    "runtime/copies.cpp",
    "runtime/core.cpp",
    "runtime/core.h",
    "runtime/cross_core.cpp",
    "runtime/cross_core.h",
    "runtime/cube_image.cpp",
    "runtime/cube_loads.cpp",
    "runtime/debug.cpp",
    "runtime/elements.cpp",
    "runtime/elements.h",
    "runtime/fault.cpp",
    "runtime/fault.h",
    "runtime/fixpipe.cpp",
    "runtime/flags.cpp",
    "runtime/flags.h",
    "runtime/global_memory.cpp",
    "runtime/global_memory.h",
    "runtime/history.cpp",
    "runtime/history.h",
    "runtime/instruction.cpp",
    "runtime/instruction.h",
    "runtime/mmad.cpp",
    "runtime/options.cpp",
    "runtime/options.h",
    "runtime/pipe.cpp",
    "runtime/pipe_state.h",
    "runtime/queue.cpp",
    "runtime/scalar_access.cpp",
    "runtime/scalar_access.h",
    "runtime/scheduler.cpp",
    "runtime/scheduler.h",
    "runtime/static_tensors.cpp",
    "runtime/storage.cpp",
    "runtime/storage.h",
    "runtime/taint.cpp",
    "runtime/taint.h",
    "runtime/unit_flags.h",
    "runtime/vector_arithmetic.cpp",
    "runtime/vector_call.cpp",
    "runtime/vector_call.h",
    "runtime/vector_cast.cpp",
    "runtime/vector_compare.cpp",
    "runtime/vector_movement.cpp",
    "runtime/vector_packing.cpp",
    "runtime/vector_reduce.cpp",
    "runtime/vector_sort.cpp",
    "runtime/vector_transpose.cpp",
];

#[cfg(test)]
mod tests {
    use super::MODEL_FILES;
    use crate::toolchain::Sources;

    #[test]
    fn every_file_of_the_model_is_embedded() {
        let on_disk = Sources::from_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/model")).unwrap();
        let embedded = MODEL_FILES
            .iter()
            .fold(Sources::new(), |files, &(name, text)| {
                files.file(name, text)
            });
        assert!(on_disk == embedded, "MODEL_FILES must list all of model/");
    }
}
