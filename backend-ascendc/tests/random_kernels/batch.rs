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
    let (mut kernels, mut hosts, mut cases) = (String::new(), String::new(), String::new());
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
        hosts += &host.replace("LaunchForDemo", &format!("Launch{index}"));
        cases += &format!("case {index}: return Launch{index}(job, workspace, stream);\n");
    }
    let host = format!(
        "#include \"kernel.asc\"
        {hosts}
        host::Status host::LaunchForDemo(const Job& job, Workspace& workspace, aclrtStream stream) {{
            switch (job.tensors[job.tensor_count - 1].shape[0]) {{ {cases} }}
            __builtin_trap();
        }}\n"
    );
    let member = |(index, project): (usize, Result<Project>)| {
        let folder = tempfile::tempdir().unwrap();
        project?.write(&folder).unwrap();
        fs::write(folder.path().join("host.asc"), &host).unwrap();
        fs::write(folder.path().join("launch.h"), "#include \"host.h\"\n").unwrap();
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
