# Sourced, in the repository's root, to let a stable Cargo take -Zbuild-std. Needs micromamba, and not rustup.

rust_version=$(rustc --version | cut -d' ' -f2)
rust_src=$PWD/target/rust-src-$rust_version
export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust_src/lib/rustlib/src/rust/library
[[ -d $__CARGO_TESTS_ONLY_SRC_ROOT ]] ||
    micromamba create --yes --quiet --no-deps -p "$rust_src" -c conda-forge "rust-src=$rust_version"
