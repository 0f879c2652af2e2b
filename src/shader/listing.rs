//! A kernel's assembly beside the lines of its templates, as it was compiled and as an optimiser would leave it.

use std::fmt::Write;

use super::{Shader, glslang};
use crate::{
    Result,
    module::printable,
    spirv::{self, ListedLine},
};

impl Shader {
    /// The SPIR-V as text that `spirv-as` accepts, with a comment for each line of the template.
    pub fn assembly(&self) -> Result<String> {
        Ok(self.annotated(&self.listing()?))
    }

    /// As [`assembly`](Self::assembly), once shaderc has inlined and optimised the GLSL. That is nearer to what a driver
    /// makes of it, and is only for reading: [`spirv`](Self::spirv) is what runs.
    pub fn optimised_assembly(&self) -> Result<String> {
        Ok(match glslang::optimise(self.glsl(), self.reflection().version) {
            Ok(words) => self.annotated(&spirv::listing(&words, &words)?),
            Err(log) => format!("; shaderc cannot optimise this kernel: {}\n", printable(log.trim())),
        })
    }

    /// The assembly, with each instruction's line in [`glsl`](Self::glsl). A kernel holds no lines, since they would
    /// make modules large, so it is compiled once more.
    pub(crate) fn listing(&self) -> Result<Vec<ListedLine>> {
        let located = glslang::compile_with_lines(self.glsl(), self.reflection().version);
        let located = located.map_or_else(|_| Ok(self.spirv().to_vec()), spirv::hide_specials)?;
        spirv::listing(self.spirv(), &located)
    }

    fn annotated(&self, listing: &[ListedLine]) -> String {
        let (mut annotated, mut shown) = (String::new(), None);
        for ListedLine { text, source_line } in listing {
            if let Some(number) = *source_line
                && shown.replace(number) != Some(number)
                && let Some(line) = self.lines().get((number as usize).wrapping_sub(1))
            {
                let place = line.origin.as_ref().map(|(path, at)| format!("{path}:{at}, ")).unwrap_or_default();
                let _ = writeln!(annotated, "; {}", printable(&format!("{place}line {number}: {}", line.text.trim())));
            }
            annotated.extend([text, "\n"]);
        }
        annotated
    }
}
