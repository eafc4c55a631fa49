//! The `tickwright` command.

fn main() -> std::process::ExitCode {
    tickwright::cli::main(&tickwright::scenarios::built_in())
}
