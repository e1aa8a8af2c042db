//! The host model's environment variables.

use tilepipe_ascendc::toolchain::{Program, Sources, Toolchain, ToolchainError};

use crate::cases::Suite;

fn report(program: &Program, arguments: &[&str]) -> String {
    match program.run(arguments) {
        Err(ToolchainError::Fault { report, .. }) => report,
        other => panic!("{arguments:?} must fault, and gave {other:?}"),
    }
}

#[test]
fn auto_sync_supplies_only_what_the_vendor_compiler_does() {
    let program = Suite::build("ordering_rules").program.auto_sync(true);
    for case in [
        "vector_reads_after_vector",
        "scalar_reads_after_vector",
        "store_after_scalar",
    ] {
        program.run([case, "broken"]).unwrap();
    }
    for case in [
        "vector_reads_after_load",
        "two_loads_overlap",
        "small_mmad_accumulates",
    ] {
        assert!(report(&program, &[case, "broken"]).contains("nothing orders the two"));
    }
}

#[test]
fn a_listed_rule_warns_once_and_the_others_still_stop() {
    let program = Suite::build("operand_rules")
        .program
        .variable("TILEPIPE_MODEL_WARN", "3,16");
    let output = program.run(["count_past_the_tensor", "broken"]).unwrap();
    assert_eq!(
        output
            .stderr()
            .matches("host model warning: rule 3:")
            .count(),
        1
    );
    assert!(report(&program, &["misaligned_start", "broken"]).contains("rule 2:"));
}

#[test]
fn dead_writes_warn_on_request() {
    let quiet = Suite::build("ordering_rules").program;
    assert_eq!(quiet.run(["two_loads_overlap"]).unwrap().stderr(), "");
    let asked = quiet.variable("TILEPIPE_MODEL_WARN", "17");
    assert!(
        asked
            .run(["two_loads_overlap"])
            .unwrap()
            .stderr()
            .contains("warning: rule 17:")
    );
    assert_eq!(asked.run(["load_after_vector_read"]).unwrap().stderr(), "");
}

#[test]
fn a_smaller_chip_refuses_a_full_launch() {
    let program = Suite::build("cross_core_rules")
        .program
        .variable("TILEPIPE_MODEL_CUBE_CORES", "20");
    assert!(
        report(&program, &["more_mixed_blocks_than_cores"]).contains("the chip has 20 cube cores")
    );
}

#[test]
fn acl_tells_the_cores_and_the_error_of_a_launch_once() {
    let source = r#"#include "acl/acl.h"
        #include "kernel_operator.h"
        __global__ __vector__ void greet() { printf("ran "); }
        int main() {
            uint32_t cubes, vectors;
            aclrtGetResInCurrentThread(ACL_RT_DEV_RES_CUBE_CORE, &cubes);
            aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &vectors);
            printf("%u %u ", cubes, vectors);
            aclrtStream stream;
            aclrtCreateStream(&stream);
            for (int round = 0; round < 2; ++round) {
                greet<<<1, 0, stream>>>();
                printf("%d ", aclrtGetLastError(ACL_RT_THREAD_LEVEL));
                aclrtDestroyStream(stream);
            }
            printf("%d", aclrtGetLastError(ACL_RT_THREAD_LEVEL));
        }"#;
    let program = Toolchain::host_model()
        .unwrap()
        .build(&Sources::new().file("main.asc", source));
    let program = program.unwrap().variable("TILEPIPE_MODEL_CUBE_CORES", "20");
    assert_eq!(
        program.run::<&str>([]).unwrap().stdout(),
        "20 40 ran 0 107003 0"
    );
}

#[test]
fn bad_settings_are_refused() {
    for (name, value) in [
        ("TILEPIPE_MODEL_WARN", "2"),
        ("TILEPIPE_MODEL_AUTO_SYNC", "yes"),
    ] {
        let program = Suite::build("ordering_rules").program.variable(name, value);
        assert!(report(&program, &["two_loads_overlap"]).contains(name));
    }
}
