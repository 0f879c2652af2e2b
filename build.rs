//! Tells Cargo what the crate embeds, and the program where its shaderc is.

use std::env;

fn main() {
    // The templates are embedded, so a new one must rebuild the crate.
    println!("cargo::rerun-if-changed=templates");

    // A shared shaderc in a folder of the user's choosing must be found again at run time, from any other folder.
    println!("cargo::rerun-if-env-changed=SHADERC_LIB_DIR");
    let is_set = |name: &str| env::var_os(name).is_some();
    if let Ok(folder) = env::var("SHADERC_LIB_DIR")
        && is_set("CARGO_CFG_UNIX")
        && is_set("CARGO_FEATURE_COMPILER")
        && !is_set("CARGO_FEATURE_BUNDLED_SHADERC")
    {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
}
