//! `tilepipe simulate`.

use crate::support::Folder;

/// It needs a barrier that only the vendor's compiler would add.
const PROGRAM: &str = r#"#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void twice() {
    InitSocState();
    LocalTensor<float> tile(TPosition::VECCALC, 0, 8);
    Duplicate(tile, float(START), 8);
    Add(tile, tile, tile, 8);
    PipeBarrier<PIPE_ALL>();
    printf("%d ", int(tile.GetValue(7)));
}
int main(int count, char** arguments) {
    twice<<<1, 0, nullptr>>>();
    printf("%s\n", arguments[count - 1]);
}
"#;

#[test]
fn hand_written_ascend_c_runs_under_the_rules() {
    let folder = Folder::new();
    folder.write("demo/twice.asc", PROGRAM);
    let simulate = |arguments| folder.tilepipe(&format!("simulate -D START=21 {arguments}"));
    (simulate("demo/twice.asc").assert_status(1))
        .assert_says("twice.asc:7: Add on pipe V")
        .assert_says("twice.asc:6: Duplicate on pipe V");
    (simulate("demo --auto-sync -- done").assert_status(0)).assert_says("42 done");
    (simulate("demo --warn 18,19").assert_status(0)).assert_says("host model warning: rule 19");
    (simulate("absent.asc").assert_status(2)).assert_says("absent.asc");
    (folder.tilepipe("simulate demo").assert_status(1)).assert_says("START");
}
