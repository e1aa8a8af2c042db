//! The C++ that a user's program calls.

use tilepipe_ascendc::toolchain::{Sources, Toolchain};
use tilepipe_ascendc::{AscendC, Project, emit_as};
use tilepipe_kernels::{Add, Attention};
use tilepipe_tile::prelude::*;

use crate::support::{assert_has, of_pair, sum_shapes, whole_numbers};

fn addition<T: Float>(name: &str) -> Result<Project> {
    let shapes = sum_shapes(T::DTYPE, &[4, 64]);
    emit_as(&Add::<T>::new(), name, &Chip::atlas_a2(), &shapes)
}

/// What `main` prints when it is linked with the library of each project, in a folder of its name.
fn output_of(main: &str, projects: &[Project]) -> String {
    let mut sources = Sources::new().file("main.cpp", main);
    for project in projects {
        for file in ["kernel.asc", "host.asc", "host.h", "launch.h"] {
            let path = format!("{}/{file}", project.name().unwrap());
            sources = sources.file(path, project.file(file).unwrap());
        }
    }
    let program = Toolchain::host_model().unwrap().build(&sources).unwrap();
    program.run::<&str>([]).unwrap().stdout()
}

#[test]
fn projects_of_one_kernel_link_together_and_check_their_types() {
    let main = r#"
        #include "add_f16/launch.h"
        #include "add_f32/launch.h"
        using host::DType;
        int main() {
            struct { float single[8] = {1.5f}; aclFloat16 half[16] = {aclFloatToFloat16(4)}; } values;
            uint8_t* data;
            aclrtMalloc((void**)&data, 64, ACL_MEM_MALLOC_HUGE_FIRST);
            aclrtMemcpy(data, 64, &values, 64, ACL_MEMCPY_HOST_TO_DEVICE);
            const host::Tensor single = {data, 2, {1, 8}, {8, 1}, DType::F32};
            const host::Tensor half = {data + 32, 2, {1, 8}, {8, 1}, DType::F16};
            const host::Tensor untyped = {data, 2, {1, 8}, {8, 1}};
            host::Workspace workspace(nullptr);
            puts(host::LaunchAddF32(single, single, single, {}, nullptr).message);
            puts(host::LaunchAddF16(half, half, half, {}, nullptr).message);
            puts(host::LaunchAddF32(single, half, single, {}, nullptr).message);
            puts(host::LaunchAddF32(single, single, half, workspace, nullptr).message);
            puts(host::LaunchAddF32(untyped, single, single, {}, nullptr).message);
            aclrtSynchronizeDevice();
            aclrtMemcpy(&values, 64, data, 64, ACL_MEMCPY_DEVICE_TO_HOST);
            printf("%g %g", values.single[0], aclFloat16ToFloat(values.half[0]));
        }"#;
    let projects = [addition::<f32>("add_f32"), addition::<f16>("add_f16")].map(Result::unwrap);
    assert_eq!(
        output_of(main, &projects),
        "\n\nthe element type of `b` is f16, but must be f32\n\
         the element type of `out` is f16, but must be f32\n\
         the element type of `a` is unstated, but must be f32\n3 8"
    );
}

#[test]
fn a_launch_on_the_callers_memory_neither_allocates_nor_waits() {
    // The launcher's calls go through `Spy`, and those of `main` do not.
    let main = r#"
        #include "acl/acl.h"
        int calls = 0;
        template <typename... Arguments> aclError Spy(Arguments...) { return ++calls; }
        #define aclrtMalloc(...) Spy(__VA_ARGS__)
        #define aclrtFree(...) Spy(__VA_ARGS__)
        #define aclrtSynchronizeStream(...) Spy(__VA_ARGS__)
        #include "attend/host.asc"
        int main() {
            float values[96];
            for (float& value : values) value = 3;
            uint8_t *data, *spare;
            (aclrtMalloc)((void**)&data, 384, ACL_MEM_MALLOC_HUGE_FIRST);
            aclrtMemcpy(data, 384, values, 192, ACL_MEMCPY_HOST_TO_DEVICE);
            const host::Tensor x = {data, 4, {1, 1, 3, 16}, {48, 48, 16, 1}, host::DType::F32};
            host::Tensor out = x;
            out.data += 192;
            int64_t bytes = 0;
            if (!host::GetAttendWorkspaceSize(x, x, x, out, bytes, 1).Ok() || bytes == 0) return 2;
            (aclrtMalloc)((void**)&spare, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
            for (host::Memory memory : {host::Memory{spare, bytes - 1}, {nullptr, bytes}, {spare + 8, bytes}, {spare, bytes}}) {
                printf("%.32s|", host::LaunchAttend(x, x, x, out, memory, nullptr, 1).message);
            }
            aclrtSynchronizeDevice();
            aclrtMemcpy(values, 192, out.data, 192, ACL_MEMCPY_DEVICE_TO_HOST);
            printf("%.3f, %d calls, ", values[47], calls);
            host::Workspace growing(nullptr);
            host::LaunchAttend(x, x, x, out, growing, nullptr, 1);
            printf("then %d", calls);
        }"#;
    let shape = [1, 1, 3, 16];
    let input = |shapes: Shapes, name| shapes.input(name, DType::F32, &shape);
    let shapes = ["q", "k", "v"].into_iter().fold(Shapes::new(), input);
    let shapes = shapes.output("out", DType::F32, &shape);
    let project = emit_as(
        &Attention::<f32>::new(),
        "attend",
        &Chip::atlas_a2(),
        &shapes,
    )
    .unwrap();
    assert_eq!(
        output_of(main, &[project]),
        "the workspace's size in bytes is|the workspace's size in bytes is|\
         the workspace's address modulo 6||3.000, 0 calls, then 1"
    );
}

#[test]
fn the_toolkits_cpu_mode_is_asked_no_query() {
    let main = r#"
        #include "acl/acl.h"
        #pragma GCC poison aclrtGetResInCurrentThread aclrtGetLastError aclGetRecentErrMsg
        #include "sum/launch.h"
        int main() {
            int64_t cores = 24;
            host::Status status;
            printf("%d", host::FitToDevice(cores, status) && host::LaunchStatus().Ok() ? int(cores) : 0);
        }"#;
    let project = addition::<f32>("sum").unwrap();
    let headers = ["host.h", "launch.h"].into_iter();
    let sources = headers.fold(Sources::new().file("main.cpp", main), |sources, file| {
        sources.file(format!("sum/{file}"), project.file(file).unwrap())
    });
    let toolchain = Toolchain::host_model()
        .unwrap()
        .define("ASCENDC_CPU_DEBUG", 1);
    let program = toolchain.build(&sources).unwrap();
    assert_eq!(program.run::<&str>([]).unwrap().stdout(), "24");
}

#[test]
fn a_named_project_is_still_known_for_its_kernel() {
    let (project, x) = (addition::<f32>("sum").unwrap(), whole_numbers(3, 50));
    assert_eq!(
        (project.name(), project.kernel_name()),
        (Some("sum"), "add")
    );
    let device = AscendC::host_model().with_project(project);
    let out = of_pair(&x, |arguments| device.launch(&Add::<f32>::new(), arguments));
    assert_eq!(out.unwrap(), &x * 2.0);
}

#[test]
fn a_name_that_would_be_changed_is_refused() {
    let long = "a".repeat(41);
    for name in ["", "Add", "a b", "2x", "a__b", "_a", "lambda", "加", &long] {
        let error = addition::<f32>(name).unwrap_err().to_string();
        assert_has(&error, &["the project's name", "snake case"]);
    }
}
