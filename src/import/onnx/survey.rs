//! Walks a model's framing before it is decoded, to refuse a truncated or oversized one without allocating.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::{Error, Result, import::MAX_NODES, memory};

/// Protobuf's own limit.
const MAX_FILE_BYTES: u64 = 1 << 31;
/// The most strings and messages. Two bytes of file can stand for one, which decodes to hundreds.
const MAX_PARTS: usize = 8_000_000;
/// What one of those takes once it is decoded, on average.
const PART_BYTES: usize = 128;
/// How deep graphs may lie in one another.
const MAX_NESTING: usize = 24;

/// The messages of proto.rs that hold other messages or lists of strings.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    Shape,
}

impl Message {
    fn child(self, tag: u32) -> Option<Message> {
        use Message::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 15) | (Attribute, 22) => SparseTensor,
            (Graph | Attribute, 5) | (SparseTensor, 1 | 2) => Tensor,
            (Graph, 11 | 12) => ValueInfo,
            (ValueInfo, 2) => Type,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            _ => return None,
        })
    }

    /// What a field decodes to, if it is all or part of a list of numbers.
    fn numbers_bytes(self, tag: u32, body: &[u8]) -> usize {
        let varints = || body.iter().filter(|&&byte| byte < 0x80).count().max(1);
        match (self, tag) {
            (Message::Tensor, 4 | 10) | (Message::Attribute, 7) => body.len(),
            (Message::Tensor, 5) => varints() * size_of::<i32>(),
            (Message::Tensor, 1 | 7 | 11) | (Message::Attribute, 8) => varints() * size_of::<i64>(),
            _ => 0,
        }
    }
}

pub(in crate::import) fn check_len(len: u64) -> Result<()> {
    let fits = len <= MAX_FILE_BYTES;
    ensure!(fits, Limit, "an ONNX file may have at most 2 GiB; save the weights as external data");
    Ok(())
}

pub(super) fn check(file: &[u8]) -> Result<()> {
    let mut survey = Survey { file, nodes: 0, parts: 0, numbers_bytes: 0 };
    survey.walk(Message::Model, file, 0)?;
    // The decoder aborts where it cannot allocate, so its room is tried first. Its vectors grow by doubling.
    memory::ensure_room(survey.numbers_bytes.saturating_mul(2) + survey.parts * PART_BYTES)
}

struct Survey<'a> {
    file: &'a [u8],
    nodes: usize,
    parts: usize,
    /// What the lists of numbers decode to. Raw data is not among them, as it stays in place.
    numbers_bytes: usize,
}

impl Survey<'_> {
    fn walk(&mut self, message: Message, mut rest: &[u8], nesting: usize) -> Result<()> {
        let nesting = nesting + usize::from(message == Message::Graph);
        self.nodes += usize::from(message == Message::Node);
        ensure!(nesting <= MAX_NESTING, Limit, "graphs are nested past the limit of {MAX_NESTING} levels");
        ensure!(self.nodes <= MAX_NODES, Limit, "the model is past the limit of {MAX_NODES} nodes");
        while !rest.is_empty() {
            let Some((tag, wire, len)) = field_start(&mut rest) else {
                return Err(self.broken(message, rest.is_empty()));
            };
            let body = rest.split_off(..len).ok_or_else(|| self.broken(message, true))?;
            self.numbers_bytes += message.numbers_bytes(tag, body);
            if wire == WireType::LengthDelimited {
                self.parts += 1;
                ensure!(self.parts <= MAX_PARTS, Limit, "the model is past the limit of {MAX_PARTS} names and records");
                if let Some(child) = message.child(tag) {
                    self.walk(child, body, nesting)?;
                }
            }
        }
        Ok(())
    }

    fn broken(&self, message: Message, ran_out: bool) -> Error {
        // Writers start with `ir_version`.
        if !self.file.starts_with(&[0x08]) {
            error!(Invalid, "this is neither an ONNX model nor a JSON graph")
        } else if message == Message::Model && ran_out {
            error!(Invalid, "the ONNX model is truncated after {} bytes; download or export it again", self.file.len())
        } else {
            error!(Invalid, "the ONNX model is damaged; download or export it again")
        }
    }
}

/// Consumes a field up to its body, and gives the body's length.
fn field_start(rest: &mut &[u8]) -> Option<(u32, WireType, usize)> {
    let (tag, wire) = decode_key(rest).ok()?;
    let len = match wire {
        WireType::Varint => decode_varint(rest).map(|_| 0).ok()?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => decode_varint(rest).ok()?.try_into().ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((tag, wire, len))
}
