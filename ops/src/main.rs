//! The `tilepipe` command.

fn main() -> std::process::ExitCode {
    tilepipe::command::main()
}
