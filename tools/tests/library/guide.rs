//! Compiles the Rust in docs/your-kernel.md.

use crate::kernels::{rust_kernel, source};
use crate::support::root;

mod long {
    use super::*;

    #[test]
    fn every_rust_snippet_in_the_guide_compiles_with_and_without_profiling() {
        let guide = std::fs::read_to_string(root().join("docs/your-kernel.md")).unwrap();
        let snippets: Vec<_> = guide.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(snippets.len() >= 8);
        // An exported function is compiled to the end, assembly and all, though nothing calls it.
        let code = snippets.concat().replace("\nfn ", "\n#[unsafe(no_mangle)]\nfn ");
        for flags in [&["--release"][..], &["--release", "--features=guprof-x86/off"]] {
            rust_kernel("guide", &(source("guide.rs") + &code), flags);
        }
    }
}
