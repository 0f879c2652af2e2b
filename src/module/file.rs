//! The `.ksm` file: a header, a JSON index, then each kernel and each weight. See docs/module-format.md.
//!
//! Sections have no stored offsets. Each starts at the next aligned byte, so none can overlap another, and every byte
//! is either under a checksum or padding that must be zero.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
    path::Path,
};

use bytes::Bytes;
use flate2::{Compression, bufread::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};

use super::{ALIGNMENT, Module, ModuleKernel, Program, Weight};
use crate::tensor::Rope;
use crate::{
    Hint, Result,
    files::{self, Holding, InputFile},
};

/// As in PNG, the first byte is not text, and a transfer that changes line ends changes the rest.
const MAGIC: [u8; 8] = *b"\x89KSM\r\n\x1a\n";
const VERSION: u64 = 2;
/// From this version on, the index and the kernels are deflated. The variants of a function are much alike.
const FIRST_DEFLATED: u64 = 2;
/// The most bytes that they may inflate to, together.
const MAX_INFLATED: u64 = 1 << 30;
/// The magic, the version, the file's length and the index's length.
const FIELDS_LEN: usize = 32;
/// The fields, and the checksum of the fields and the index.
const HEADER_LEN: usize = FIELDS_LEN + blake3::OUT_LEN;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModuleIndex<'a> {
    kernels: Vec<IndexedKernel>,
    weights: Vec<FileSection>,
    programs: Cow<'a, [Program]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexedKernel {
    name: String,
    subgroup_size: Option<u32>,
    code: FileSection,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileSection {
    len: u64,
    blake3: String,
}

impl FileSection {
    fn new(len: usize, hash: blake3::Hash) -> Self {
        Self { len: len as u64, blake3: hash.to_string() }
    }
}

impl Module {
    /// Reads and verifies a `.ksm` file, which may be changed or deleted afterwards.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(InputFile::open(path.as_ref())?)
    }

    /// As [`open`](Self::open), for a file that is already open.
    pub(crate) fn from_file(file: InputFile) -> Result<Self> {
        let path = file.path().to_owned();
        check_magic(file.start()).map_err(|error| error.within(path.display()))?;
        Self::from_bytes(file.read(Holding::Copy)?).map_err(|error| error.within(path.display()))
    }

    /// Reads and verifies the bytes of a `.ksm` file, such as a `Vec<u8>` or the result of `include_bytes!`.
    /// The weights are not copied.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        let module = read(Bytes::from_owner(bytes))?;
        module.check()?;
        Ok(module)
    }

    /// Writes a `.ksm` file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write_with(path.as_ref(), |file| self.write(file))
    }

    /// The bytes that [`save`](Self::save) writes. Equal modules give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).expect("writing to memory cannot fail");
        bytes
    }

    /// Whether `bytes` start as a `.ksm` file does.
    pub(crate) fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let code = self.kernels.iter().map(|kernel| Ok(Rope::Whole(deflate(&little_endian(&kernel.words))?.into())));
        let code = code.collect::<io::Result<Vec<_>>>()?;
        let entry = |(kernel, code): (&ModuleKernel, &Rope)| IndexedKernel {
            name: kernel.name.clone(),
            subgroup_size: kernel.subgroup_size,
            code: FileSection::new(code.len(), blake3::hash(code)),
        };
        let index = deflate(&serde_json::to_vec(&ModuleIndex {
            kernels: self.kernels.iter().zip(&code).map(entry).collect(),
            weights: self
                .weights
                .iter()
                .map(|weight| FileSection::new(weight.bytes.len(), weight.hash.into()))
                .collect(),
            programs: Cow::Borrowed(&self.programs),
        })?)?;
        let sections = || code.iter().chain(self.weights.iter().map(|weight| &weight.bytes));

        let mut end = HEADER_LEN + index.len();
        let file_len = sections().fold(end, |end, section| aligned(end) + section.len());
        let fields = [MAGIC, VERSION.to_le_bytes(), to_field(file_len), to_field(index.len())].concat();
        out.write_all(&fields)?;
        out.write_all(checksum(&fields, &index).as_bytes())?;
        out.write_all(&index)?;
        for section in sections() {
            out.write_all(&[0; ALIGNMENT as usize][..aligned(end) - end])?;
            section.pieces().iter().try_for_each(|piece| out.write_all(piece))?;
            end = aligned(end) + section.len();
        }
        Ok(())
    }
}

fn read(file: Bytes) -> Result<Module> {
    let (index, mut inflater) = read_header(&file)?;
    let mut sections = Sections { file: &file, end: HEADER_LEN + index.len() };
    let index: ModuleIndex = serde_json::from_slice(&inflater.inflate(index)?)
        .map_err(|cause| error!(Invalid, "the module's index is malformed: {}", cause.to_string().escape_debug()))?;

    let mut module = Module { programs: index.programs.into_owned(), ..Module::default() };
    for IndexedKernel { name, subgroup_size, code } in index.kernels {
        let code = sections.next(&code).map_err(|error| error.within(format_args!("kernel {name:?}")))?.bytes;
        let code = inflater.inflate(&code)?;
        let (words, rest) = code.as_chunks();
        ensure!(rest.is_empty(), Invalid, "kernel {name:?} is not a whole number of words");
        let words = words.iter().copied().map(u32::from_le_bytes).collect();
        module.kernels.push(ModuleKernel::new(name, words, subgroup_size));
    }
    for (number, section) in index.weights.iter().enumerate() {
        module.weights.push(sections.next(section).map_err(|error| error.within(format_args!("weight {number}")))?);
    }
    ensure!(sections.end == file.len(), Invalid, "the module has bytes after its last section");
    Ok(module)
}

/// A file that ends inside the magic passes, to be refused as cut short.
fn check_magic(start: &[u8]) -> Result<()> {
    if start.is_empty() || !(Module::has_magic(start) || MAGIC.starts_with(start)) {
        return Err(error!(Invalid, "this is not a kernsmith module").with_hint(Hint::CompileModel));
    }
    Ok(())
}

/// Verifies the header, and returns the index that it vouches for.
fn read_header(file: &[u8]) -> Result<(&[u8], Inflater)> {
    check_magic(file)?;
    let len = file.len() as u64;
    ensure!(file.len() >= HEADER_LEN, Invalid, "the module is cut short at {len} bytes; {REMEDY}");

    let (fields, _) = file.as_chunks::<8>();
    let [version, file_len, index_len] = [1, 2, 3].map(|field| u64::from_le_bytes(fields[field]));
    ensure!(
        version <= VERSION,
        Unsupported,
        "the module has format version {version}, which is newer than this kernsmith's {VERSION}; \
         update kernsmith, or generate the module again with this one"
    );
    ensure!(version > 0, Invalid, "there is no module format version {version}; {REMEDY}");
    ensure!(len >= file_len, Invalid, "the module is cut short at {len} of {file_len} bytes; {REMEDY}");
    ensure!(len == file_len, Invalid, "the module has {len} bytes where its header says {file_len}; {REMEDY}");

    usize::try_from(index_len)
        .ok()
        .and_then(|len| file[HEADER_LEN..].get(..len))
        .filter(|index| checksum(&file[..FIELDS_LEN], index) == file[FIELDS_LEN..HEADER_LEN])
        .map(|index| (index, Inflater { room: (version >= FIRST_DEFLATED).then_some(MAX_INFLATED) }))
        .ok_or_else(|| error!(Invalid, "the module's header or index is damaged; {REMEDY}"))
}

const REMEDY: &str = "copy or generate it again";

/// The sections of a file, in order.
struct Sections<'a> {
    file: &'a Bytes,
    end: usize,
}

impl Sections<'_> {
    fn next(&mut self, section: &FileSection) -> Result<Weight> {
        let start = aligned(self.end);
        let bytes = usize::try_from(section.len).ok().and_then(|len| self.file.get(start..)?.get(..len));
        let bytes = bytes.ok_or_else(|| error!(Invalid, "its {} bytes run past the end of the file", section.len))?;
        let found = Weight::new(self.file.slice_ref(bytes));
        let intact = self.file[self.end..start].iter().all(|&byte| byte == 0)
            && blake3::Hash::from(found.hash).to_hex().as_str() == section.blake3;
        ensure!(intact, Invalid, "the module is damaged here; {REMEDY}");
        self.end = start + bytes.len();
        Ok(found)
    }
}

struct Inflater {
    /// The bytes that it may still give, unless the file has nothing deflated.
    room: Option<u64>,
}

impl Inflater {
    fn inflate<'a>(&mut self, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let Some(room) = &mut self.room else { return Ok(stored.into()) };
        let mut bytes = Vec::new();
        let read = DeflateDecoder::new(stored).take(*room).read_to_end(&mut bytes);
        *room -= read.map_err(|cause| error!(Invalid, "a deflated part of the module is malformed: {cause}"))? as u64;
        ensure!(*room > 0, Limit, "the module's index and kernels are past the limit of {MAX_INFLATED} bytes");
        Ok(bytes.into())
    }
}

fn deflate(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn checksum(fields: &[u8], index: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(fields).update(index).finalize()
}

fn aligned(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT as usize)
}

fn to_field(len: usize) -> [u8; 8] {
    (len as u64).to_le_bytes()
}

fn little_endian(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[cfg(all(test, feature = "compiler"))]
pub(super) mod tests;
