//! The largest ranks and sizes, and memory that runs out.

use crate::support::{Case, Folder};

#[test]
fn files_may_have_64_axes() {
    let with_rank = |rank| Folder::with(&Case::of("softmax").filled("x", &vec![1; rank], 5.0));
    assert_eq!(with_rank(64).run("case.safetensors").out(), [1.0]);
    let message = "the number of axes of `x` is 65, but must be at most 64";
    with_rank(65).assert_refuses("case.safetensors", message);
}

#[test]
fn kernels_take_8_axes_that_cannot_merge() {
    let with_rank = |rank: usize| {
        let [a, b] = [0, 1].map(|odd| (0..rank).map(|at| 1 + (at + odd) % 2).collect::<Vec<_>>());
        Folder::with(&Case::of("add").filled("a", &a, 1.0).filled("b", &b, 2.0))
    };
    assert_eq!(with_rank(8).run("case.safetensors").out(), [3.0; 256]);
    with_rank(9).assert_refuses("case.safetensors", "has 9 axes; the most is 8");
}

#[test]
fn an_empty_axis_excuses_huge_ones() {
    let folder = Folder::with(&Case::of("softmax").filled("x", &[1 << 40, 0], 0.0));
    assert_eq!(folder.run("case.safetensors").out(), [0.0; 0]);
}

#[cfg(target_os = "linux")]
mod within_4_gib {
    use super::*;

    #[track_caller]
    fn assert_refuses(folder: &Folder, arguments: &str, message: &str) {
        let script = format!("ulimit -v 4194304; $0 {arguments} --threads 2");
        folder.assert_harmless(message, || folder.shell(&script));
    }

    #[test]
    fn an_output_that_cannot_be_allocated() {
        let side = 1 << 16;
        let outer = |op| {
            Case::of(op)
                .filled("a", &[side, 1], 1.0)
                .filled("b", &[1, side], 1.0)
        };
        let padded = Case::of("conv2d")
            .set("padding", "40000")
            .filled("x", &[1; 4], 1.0);
        for case in [
            outer("add"),
            outer("matmul"),
            padded.filled("weight", &[1; 4], 1.0),
            Case::of("reduce").filled("x", &[1 << 40, 0], 0.0),
        ] {
            let folder = Folder::with(&case);
            for arguments in [
                "run case.safetensors -o old",
                "run case.safetensors -o old --backend emulator",
                "run case.safetensors -o old --backend ascendc",
                "check case.safetensors",
                "bench case.safetensors",
            ] {
                assert_refuses(&folder, arguments, "`out` cannot be allocated");
            }
        }
    }

    /// The output takes 3 GiB, and the emitted program gets a copy of it.
    #[test]
    fn a_backends_own_memory_that_cannot_be_allocated() {
        let ones = vec![tilepipe::f16::ONE; 40_000];
        let case = Case::of("add")
            .tensor("a", safetensors::Dtype::F16, &[ones.len(), 1], &ones)
            .tensor("b", safetensors::Dtype::F16, &[ones.len()], &ones);
        let arguments = "run case.safetensors -o old --backend ascendc";
        assert_refuses(&Folder::with(&case), arguments, "cannot be allocated");
    }

    #[test]
    fn an_input_that_cannot_be_allocated() {
        let folder = Folder::new();
        let header = r#"{"x":{"dtype":"F32","shape":[1342177280],"data_offsets":[0,5368709120]}}"#;
        let start = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
        folder.write("large", &start);
        // The file is sparse, so it takes no room on disk.
        let file = std::fs::File::options()
            .write(true)
            .open(folder.path("large"));
        file.unwrap()
            .set_len(start.len() as u64 + (5 << 30))
            .unwrap();
        let message = "`x` cannot be allocated: [1342177280] of f32";
        assert_refuses(&folder, "run large --op softmax -o old", message);
    }
}
