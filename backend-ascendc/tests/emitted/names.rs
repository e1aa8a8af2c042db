//! An author's names stay text, whatever they contain.

use tilepipe_ascendc::toolchain::{Sources, Toolchain};
use tilepipe_ascendc::{AscendC, Project, emit};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;

use crate::support::{assert_has, whole_numbers};

const AWKWARD: [&str; 24] = [
    "class",
    "Add",
    "float",
    "tiling",
    "pipe",
    "int64_t",
    "block_idx",
    "linux",
    "assert",
    "NULL",
    "__global__",
    "",
    "9 lives",
    "a b",
    "a-b",
    "task",
    "注意力",
    "é",
    "*/ \"quoted\" /*",
    "ends in \\",
    "two\nlines",
    "??/",
    "%s%n",
    "k<<<1>>>(${x})",
];

/// Copies its input through one scratch tile for each awkward name.
struct Relay {
    name: &'static str,
    tensors: [&'static str; 2],
}

impl Kernel for Relay {
    type Plan = ();

    fn name(&self) -> &str {
        self.name
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (x, out) = (
            pipe.input::<f32>(self.tensors[0])?,
            pipe.output::<f32>(self.tensors[1])?,
        );
        let [rows, cols] = x.matrix_shape();
        pipe.require(self.name, cols, Comparison::Equal, 8)?;
        let input = pipe.queue::<f32, VecIn>(self.tensors[0], [1, 8]);
        let output = pipe.queue::<f32, VecOut>(self.name, [1, 8]);
        let tiles = AWKWARD.map(|name| pipe.scratch::<f32>(name, [1, 8]));
        let rows = AWKWARD.into_iter().fold(rows, |count, name| {
            pipe.named(name, (count * 2).min(rows + count) / 2)
        });
        pipe.vector_phase(1, |core| {
            core.for_tiles(rows, |core, row| {
                let first = core.fetch(&input, x.matrix(0).row(row));
                core.set(&tiles[0], &first + 1.0);
                tiles
                    .windows(2)
                    .for_each(|pair| _ = core.set(&pair[1], &pair[0] + 1.0));
                core.when(rows.equals(1), |core| core.print(self.name, &first));
                core.store(&output, out.matrix(0).row(row), &tiles[AWKWARD.len() - 1]);
                core.free(first)
            })
        })
    }
}

impl Relay {
    fn project(&self, rows: usize) -> Project {
        let [input, output] = self.tensors;
        let shapes = Shapes::new().input(input, DType::F32, &[rows, 8]);
        emit(self, &shapes.output(output, DType::F32, &[rows, 8])).unwrap()
    }

    fn run_on(&self, project: &Project, x: &Array2<f32>) -> Result<Array2<f32>> {
        let mut out = Array2::zeros(x.dim());
        let arguments = Arguments::new().input(self.tensors[0], x.view());
        AscendC::host_model().run(project, arguments.output(self.tensors[1], out.view_mut()))?;
        Ok(out)
    }
}

const HOSTILE: &str = "*/ \"注意\" ??/\n#error %s @KERNEL@ ) ${x} \\";

#[test]
fn any_name_compiles_and_comes_back_in_messages() {
    let kernels = [
        (HOSTILE, ["stream", HOSTILE]),
        ("main", ["int", "Int"]),
        ("", ["", "unnamed"]),
        ("3", ["n3_kernel", "n3_device"]),
    ];
    for (name, tensors) in kernels {
        let (kernel, folder) = (Relay { name, tensors }, tempfile::tempdir().unwrap());
        kernel.project(3).write(&folder).unwrap();
        let project = Project::open(&folder).unwrap();
        assert_eq!(project.kernel_name(), name);
        let x = whole_numbers(3, 8);
        assert_eq!(
            kernel.run_on(&project, &x).unwrap(),
            &x + AWKWARD.len() as f32
        );
        let refusal = kernel
            .run_on(&project, &whole_numbers(3, 9))
            .unwrap_err()
            .to_string();
        assert_has(&refusal, &[&format!("{name} is 9, but must be equal to 8")]);
    }
}

#[test]
fn the_build_script_holds_only_an_identifier() {
    let project = Relay {
        name: HOSTILE,
        tensors: ["x", "out"],
    }
    .project(3);
    assert_has(
        project.file("CMakeLists.txt").unwrap(),
        &["project(error_s_kernel_x_kernel LANGUAGES"],
    );
}

#[test]
fn the_demo_prints_a_tile_under_its_label() {
    let folder = tempfile::tempdir().unwrap();
    Relay {
        name: HOSTILE,
        tensors: ["stream", HOSTILE],
    }
    .project(1)
    .write(&folder)
    .unwrap();
    let program = Toolchain::host_model()
        .unwrap()
        .build(&Sources::from_folder(&folder).unwrap());
    let output = program
        .unwrap()
        .working_folder(folder.path())
        .run::<&str>([])
        .unwrap();
    let parts = [
        HOSTILE,
        " (core 0, 1 x 8):\n -1.000000 -0.125000 0.750000",
        "tensor 1: 23 23.875 24.75",
    ];
    assert_has(&output.stdout(), &parts);
}
