//! The `glasspool` command. It shares the record's format and the layout of `/pools.txt` with the library, and lives there.

fn main() -> std::process::ExitCode {
    glasspool::cli::main()
}
