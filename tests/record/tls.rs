//! The command over HTTPS.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::stage::Ran;

#[test]
#[ignore = "needs openssl"]
fn it_reads_a_server_whose_certificate_the_system_trusts_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.current_dir(&folder).args(arguments.split(' '));
        command
    };
    for name in ["own", "other"] {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem");
        let subject = format!("-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
        Ran::of(&mut openssl(&format!("req -x509 {key} {subject}"))).assert(0, &[]);
    }
    fs::write(folder.path().join("pools.json"), r#"{"time": 0, "pools": []}"#).unwrap();
    let mut server = openssl("s_server -WWW -accept 127.0.0.1:0 -cert own.pem -key own.key");
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?))).unwrap();
    let [trusted, untrusted] = ["own.pem", "other.pem"].map(|roots| {
        let mut status = Command::new(env!("CARGO_BIN_EXE_glasspool"));
        Ran::of(status.args(["status", &url]).env("SSL_CERT_FILE", folder.path().join(roots)))
    });
    server.kill().unwrap();
    server.wait().unwrap();
    trusted.assert(0, &["No findings"]);
    untrusted.assert(2, &["certificate"]);
}
