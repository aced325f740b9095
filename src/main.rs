fn main() -> std::process::ExitCode {
    triage_operator::cli::main()
}
