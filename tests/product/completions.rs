//! Shell completions.

use crate::support::*;

#[test]
fn bash_completes_a_command_name() {
    let script = run_command(&mut create_command(&["completions", "bash"])).assert_success();
    let request_completion = "COMP_WORDS=(scribed exp); COMP_CWORD=1; _scribed scribed exp scribed; echo $COMPREPLY";
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("complete.sh"), format!("{script}\n{request_completion}")).unwrap();
    assert_eq!(
        run_command(std::process::Command::new("bash").arg(directory.path().join("complete.sh"))).assert_success(),
        "export\n"
    );
}
