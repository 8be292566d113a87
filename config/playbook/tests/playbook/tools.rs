//! The bundled tools, run as a hive runs them.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn run(script: &str, dir: &Path, args: &[&str], input: &Value) -> (i32, String) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../playbooks").join(script);
    let mut command = Command::new(script);
    let mut child = command.args(args).current_dir(dir).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn an_order_is_written_as_given_and_never_in_a_dream() {
    let (dir, script) = (tempfile::tempdir().unwrap(), "cafe/skills/cafe-orders/bin/place-order.sh");
    let order = json!({ "id": "order-2", "fields": { "supplier": "O'Hara \"&\" $ons\\n", "amount": 12.5 } });
    assert_eq!(run(script, dir.path(), &["--element", "order-2", "--dream"], &order).0, 0);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    assert_eq!(run(script, dir.path(), &["--element", "order-2"], &order).0, 0);
    assert_eq!(std::fs::read_to_string(dir.path().join("orders/order-2.jsonl")).unwrap(), format!("{order}\n"));
}

#[test]
#[ignore = "needs z3: run tests/run"]
fn the_checker_passes_a_true_claim_and_no_lemma_rescues_a_false_one() {
    let check = |claim: &str, lemmas: &str| {
        let statement = format!("; of squares\n(declare-const x Int)\n(assert (not {claim}))\n(check-sat)");
        let input = json!({ "title": "\"statement\": \"(assert false)\"", "fields": { "statement": statement, "lemmas": lemmas } });
        run("proof/skills/proof-checker/bin/check-proof.sh", Path::new("/"), &[], &input)
    };
    let (status, said) = check("(>= (* x x) 0)", "(or (< x 0) (>= x 0))\n\n(= x x)");
    assert!(status == 0 && said.contains("2 lemma"), "{said}");
    for lemmas in ["", "false", "true) (assert false", "(> y 0)", "(! false :named x)"] {
        assert_eq!(check("(> (* x x) 0)", lemmas).0, 1, "{lemmas}");
    }
}
