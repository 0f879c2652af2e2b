//! The physical layout of a module: byte order, the header, and strings packed into words.

use std::borrow::Cow;

use rspirv::spirv::MAGIC_NUMBER;

use crate::{Result, spirv::Version};

pub(super) const HEADER_WORDS: usize = 5;

/// The words of a `.spv` file, whichever byte order it was written in.
pub fn from_bytes(bytes: &[u8]) -> Result<Vec<u32>> {
    let (whole, left_over) = bytes.as_chunks::<4>();
    let words: Vec<u32> = whole.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let words = in_native_order(&words)?.into_owned();
    ensure!(
        left_over.is_empty(),
        Invalid,
        "word {}: the file is truncated or misaligned: its {} bytes are not a whole number of 4-byte words",
        words.len(),
        bytes.len()
    );
    Ok(words)
}

/// The bytes of a little-endian `.spv` file.
pub fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(super) fn in_native_order(words: &[u32]) -> Result<Cow<'_, [u32]>> {
    match words.first() {
        Some(&MAGIC_NUMBER) => Ok(Cow::Borrowed(words)),
        Some(first) if first.swap_bytes() == MAGIC_NUMBER => Ok(words.iter().map(|word| word.swap_bytes()).collect()),
        Some(first) => {
            bail!(Invalid, "word 0: this is not SPIR-V: it starts with {first:#010x}, not {MAGIC_NUMBER:#010x}")
        }
        None => bail!(Invalid, "word 0: this is not SPIR-V: it ends before the magic number"),
    }
}

/// The words that follow the magic number.
#[derive(Clone, Copy, Debug)]
pub(super) struct ModuleHeader {
    pub version: Version,
    pub generator: u32,
    /// Every id is below this.
    pub bound: u32,
    pub schema: u32,
}

impl ModuleHeader {
    pub fn read(words: &[u32]) -> Result<ModuleHeader> {
        let Some(&[_, version, generator, bound, schema]) = words.first_chunk() else {
            bail!(Invalid, "word {}: the module is truncated inside its {HEADER_WORDS}-word header", words.len())
        };
        let [0, major @ 1..=255, minor, 0] = version.to_be_bytes() else {
            bail!(Invalid, "word 1: {version:#010x} is not a SPIR-V version")
        };
        Ok(ModuleHeader { version: Version::new(major, minor), generator, bound, schema })
    }

    pub fn words(self) -> [u32; HEADER_WORDS] {
        let version = u32::from_be_bytes([0, self.version.major, self.version.minor, 0]);
        [MAGIC_NUMBER, version, self.generator, self.bound, self.schema]
    }
}

/// Appends an instruction, unless it is too long for its 16-bit word count.
pub(super) fn push_instruction(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) -> Result<()> {
    let count = operands.len() + 1;
    ensure!(count <= 0xffff, Limit, "an instruction of {count} words is past SPIR-V's limit of 65535");
    words.push((count as u32) << 16 | opcode);
    words.extend(operands);
    Ok(())
}

/// The words that the string at the start of `words` takes, if it ends at all.
pub(super) fn string_len(words: &[u32]) -> Option<usize> {
    words.iter().position(|word| word.to_le_bytes().contains(&0)).map(|last| last + 1)
}

/// The string at the start of `words`, with U+FFFD for what is not UTF-8.
pub(super) fn unpack_string(words: &[u32]) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn pack_string(text: &str) -> Vec<u32> {
    let mut words = vec![0; text.len() / 4 + 1];
    for (index, byte) in text.bytes().enumerate() {
        words[index / 4] |= u32::from(byte) << (index % 4 * 8);
    }
    words
}
