//! `include_dir!` notices a changed file of the host model, but not a new one.

fn main() {
    println!("cargo::rerun-if-changed=model");
}
