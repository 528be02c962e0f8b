//! `examples/cortex-m`, as its reader runs it.

mod long {
    use crate::support::{Report, Scratch, root, succeed};
    use std::path::Path;
    use std::process::Command;

    #[test]
    fn cargo_run_profiles_the_example_and_each_task_has_its_name() {
        let (scratch, built) = (Scratch::new(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("cortex-m"));
        let copied = ["Cargo.toml", "Cargo.lock", "memory.x", "src", ".cargo"];
        succeed(
            Command::new("cp")
                .current_dir(root().join("examples/cortex-m"))
                .arg("-r")
                .args(copied)
                .arg(scratch.folder()),
        );
        let tools = Path::new(env!("CARGO_BIN_EXE_guprof")).parent().unwrap();
        let mut cargo = Command::new(root().join("scripts/with-core.sh"));
        cargo.args(["cargo", "run", "--release", "--locked"]).current_dir(scratch.folder());
        cargo.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        let printed = succeed(cargo.env("CARGO_TARGET_DIR", &built).env("XDG_RUNTIME_DIR", scratch.folder()));
        assert!(printed.contains("packet 9 has") && printed.contains("320 ticks"), "{printed}");

        let firmware = built.join("thumbv7m-none-eabi/release/sensor");
        let report = scratch.report_on(&firmware, &[]);
        assert_eq!(report.json["warnings"], serde_json::json!([]));
        assert_eq!((report.row("smooth").calls, report.row("checksum").calls), (320, 10));
        assert!(report.named("SysTick").iter().map(|row| row.calls).eq([320; 2]), "the exception, and its function");
        // 32 ms pass, nearly all in `wfe`.
        assert!((31_000_000..32_000_000).contains(&report.row("idle").own), "{:?}", report.row("idle"));

        let inlined = scratch.report_on(&firmware, &["--inlined"]);
        let inclusive = |report: &Report, name| report.named(name).iter().map(|row| row.inclusive).sum::<i64>();
        for (task, callee) in [("sensor::sample", "smooth"), ("sensor::send", "checksum")] {
            assert!(inclusive(&inlined, task) > report.row(callee).inclusive, "{task}");
        }
    }
}
