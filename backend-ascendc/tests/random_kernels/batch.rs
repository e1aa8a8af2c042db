//! Many kernels in one C++ program, since most of a small build goes on headers and linking.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use tilepipe_ascendc::{AscendC, Project};
use tilepipe_tile::ndarray::ArrayViewMut2;
use tilepipe_tile::prelude::*;

/// An empty output, last among the tensors, whose number of rows says which kernel to run.
pub const SELECTOR: &str = "selector";

/// A project that has the tensors of one kernel, and the sources of its whole batch.
pub struct Member {
    project: Project,
    index: usize,
}

pub fn with_selector(shapes: Shapes) -> Shapes {
    shapes.output(SELECTOR, DType::I32, &[0, 0])
}

/// Gives all `projects` the same sources, so that they share one build.
pub fn build(projects: Vec<Result<Project>>) -> Vec<Result<Member>> {
    let [mut kernels, mut hosts, mut sizes, mut launches] = [const { String::new() }; 4];
    let mut preambles = BTreeSet::new();
    for (index, project) in projects.iter().enumerate() {
        let Ok(project) = project else { continue };
        // Before its namespace, a kernel has its includes and its custom instructions.
        let source = project.kernel_source();
        let (preamble, rest) = source.split_at(source.find("\nnamespace ").unwrap());
        let is_new = |part: &&str| preambles.insert(part.trim().to_owned());
        kernels.extend(preamble.split_inclusive("\n\n").filter(is_new));
        kernels += rest;
        let host = project.file("host.asc").unwrap();
        let host = host.replace("#include \"kernel.asc\"", "");
        let boxed = project.file("boxed.cpp").unwrap();
        hosts += &(host
            + &boxed
                .replace("Boxed(", &format!("Boxed{index}("))
                .replace("Size(const Boxed", &format!("Size{index}(const Boxed")));
        sizes += &format!("case {index}: return GetBoxedWorkspaceSize{index}(call, bytes);\n");
        launches += &format!("case {index}: return LaunchBoxed{index}(call, workspace, stream);\n");
    }
    let selected = "call.tensors[call.tensor_count - 1].shape[0]";
    let host = format!(
        "#include \"kernel.asc\"
        {hosts}
        host::Status host::GetBoxedWorkspaceSize(const Boxed& call, int64_t& bytes) {{
            switch ({selected}) {{ {sizes} }}
            __builtin_trap();
        }}
        host::Status host::LaunchBoxed(const Boxed& call, Memory workspace, aclrtStream stream) {{
            switch ({selected}) {{ {launches} }}
            __builtin_trap();
        }}\n"
    );
    let member = |(index, project): (usize, Result<Project>)| {
        let folder = tempfile::tempdir().unwrap();
        project?.write(&folder).unwrap();
        fs::write(folder.path().join("host.asc"), &host).unwrap();
        fs::remove_file(folder.path().join("boxed.cpp")).unwrap();
        let project = Project::open(&folder).unwrap().with_kernel_source(&kernels);
        Ok(Member { project, index })
    };
    projects.into_iter().enumerate().map(member).collect()
}

impl Member {
    pub fn run(&self, arguments: Arguments<'_>) -> Result<()> {
        static DEVICE: LazyLock<AscendC> = LazyLock::new(AscendC::host_model);
        let selector = ArrayViewMut2::<i32>::from_shape([self.index, 0], &mut []).unwrap();
        DEVICE.run(&self.project, arguments.output(SELECTOR, selector))
    }
}
