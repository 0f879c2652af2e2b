//! The headers are those that the source gives. `UPDATE_EXPECT=1` writes them anew.

use std::{env, fs};

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

const HOST: &str = "\
/* kernsmith's runtime: runs the modules that `kernsmith gen` makes on a Vulkan device.
 *
 * A pointer that you pass is null, which gives KS_INVALID unless its function says otherwise, or points to all that it
 * stands for. An array of no elements may be null. Texts are UTF-8, and end in a zero. A call keeps none of your memory.
 * A call that makes an object leaves null in its place if it fails. Each object has a function that frees it, once, and
 * that accepts null.
 *
 * This file is generated from the library's source.
 */";

const VULKAN: &str = "\
/* Records kernsmith's modules into your own Vulkan command buffers. What kernsmith.h says of pointers holds here too.
 *
 * This file is generated from the library's source.
 */";

fn generated(source: &str, preamble: &str, guard: &str, includes: &[&str], local: &[&str]) -> String {
    let config = Config {
        language: Language::C,
        header: Some(preamble.to_owned()),
        include_guard: Some(guard.to_owned()),
        no_includes: true,
        sys_includes: includes.iter().map(ToString::to_string).collect(),
        includes: local.iter().map(ToString::to_string).collect(),
        cpp_compat: true,
        usize_is_size_t: true,
        style: Style::Type,
        documentation_style: DocumentationStyle::C99,
        line_length: 120,
        ..Config::default()
    };
    let mut text = Vec::new();
    Builder::new().with_config(config).with_src(source).generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn the_headers_follow_the_source() {
    let host = generated("src/host/mod.rs", HOST, "KERNSMITH_H", &["stdbool.h", "stddef.h", "stdint.h"], &[]);
    let vulkan = generated("src/vulkan.rs", VULKAN, "KERNSMITH_VULKAN_H", &["vulkan/vulkan_core.h"], &["kernsmith.h"]);
    for (path, current) in [("include/kernsmith.h", host), ("include/kernsmith_vulkan.h", vulkan)] {
        if env::var_os("UPDATE_EXPECT").is_some() {
            fs::write(path, current).unwrap();
        } else {
            let saved = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
            assert!(saved == current, "c/{path} is stale; run `UPDATE_EXPECT=1 cargo test --workspace --test headers`");
        }
    }
}
